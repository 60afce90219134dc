#include "reel/recommend/journal.h"

#include <cerrno>
#include <fstream>
#include <utility>

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <sys/file.h>
#include <unistd.h>

#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/data/read_log.h"

namespace reel::internal {
namespace {

// Only as FormatTime writes it, which no key of the reader makes mean anything else.
std::optional<int64_t> TimeIn(const std::string& text) {
  const absl::StatusOr<int64_t> time = ParseTime("", text);
  return time.ok() && FormatTime(*time) == text ? std::optional(*time) : std::nullopt;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Journal>> Journal::Open(
    const std::filesystem::path& path, const LogColumns& columns,
    const std::function<void(const PostedEvent&)>& replay) {
  std::unique_ptr<Journal> journal(new Journal(path, columns));
  journal->file_ = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (journal->file_ < 0) {
    const int cause = errno;
    journal->writable_ = FileError(path, "write", cause);
    if (cause != EACCES && cause != EROFS && cause != EPERM) return journal->writable_;
  } else if (flock(journal->file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return absl::FailedPreconditionError(Text(
        path.string(), ": another server is writing this journal; give each its own --journal"));
  }
  if (Exists(path)) REEL_RETURN_IF_ERROR(journal->Replay(replay));
  return journal;
}

Journal::~Journal() {
  Sync().IgnoreError();
  if (file_ >= 0) close(file_);
}

absl::Status Journal::Replay(const std::function<void(const PostedEvent&)>& replay) {
  if (std::error_code error; !std::filesystem::is_regular_file(path_, error))
    return BadInput(path_.string(), ": a journal must be a plain file");
  std::ifstream in(path_, std::ios::binary);
  if (!in) return FileError(path_, "read", errno);
  std::string line;
  for (int64_t number = 1; std::getline(in, line); ++number) {
    // A last line without its end was never acknowledged. But a file that is no journal stays
    // whole.
    torn_ = in.eof() && (number > 1 || line.starts_with("{\"")) && !nlohmann::json::accept(line);
    if (torn_) break;
    REEL_ASSIGN_OR_RETURN(const PostedEvent event,
                          At(Text(path_.string(), ":", number), Parse(line)));
    replay(event);
    bytes_ += std::ssize(line) + 1;
    if (in.eof() && file_ >= 0 && write(file_, "\n", 1) != 1)
      return FileError(path_, "write", errno);
  }
  if (in.bad()) return FileError(path_, "read", errno);
  // At once, so that training can read the file.
  if (torn_ && file_ >= 0) torn_ = ftruncate(file_, bytes_) != 0;
  return absl::OkStatus();
}

absl::StatusOr<PostedEvent> Journal::Parse(const std::string& line) {
  const auto row = nlohmann::ordered_json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto is_cell = [](const auto& value) { return value.is_string() || value.is_null(); };
  if (!row.is_object() || row.size() < 2 || !std::all_of(row.begin(), row.end(), is_cell))
    return BadInput("this is not a line of a journal; mend or delete it, or pass a log as --input");
  std::vector<std::pair<std::string, std::string>> cells;
  for (const auto& [name, value] : row.items())
    cells.emplace_back(name, value.is_null() ? "" : value.get<std::string>());
  const std::optional<int64_t> time = cells.size() > 2 ? TimeIn(cells[2].second) : std::nullopt;
  if (bytes_ == 0)
    columns_ = {.user = cells[0].first, .item = cells[1].first, .time = time ? cells[2].first : ""};
  if (cells[0].first != columns_.user || cells[1].first != columns_.item ||
      (has_times() && (!time || cells[2].first != columns_.time)))
    return BadInput("this line does not start with the members that the first line has");
  return PostedEvent{.user = std::move(cells[0].second),
                     .item = std::move(cells[1].second),
                     .time = has_times() ? time : std::nullopt,
                     .details = {cells.begin() + (has_times() ? 3 : 2), cells.end()}};
}

absl::StatusOr<std::string> Journal::LineOf(const PostedEvent& event) const {
  nlohmann::ordered_json row = {{columns_.user, event.user}, {columns_.item, event.item}};
  if (has_times()) {
    const std::string time = FormatTime(event.time.value_or(0));
    if (time.size() != std::string_view("2024-01-31T08:26:00Z").size() || time.starts_with('-'))
      return BadInput("the time ", time, " lies outside the years 1000 to 9999");
    row[columns_.time] = time;
  }
  for (const auto& [name, cell] : event.details) {
    if (row.contains(name)) return BadInput("a detail cannot be called ", Quoted(name));
    row[name] = cell.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(cell);
  }
  try {
    return row.dump() + '\n';
  } catch (const nlohmann::json::type_error&) {
    return BadInput("the event's text is not UTF-8");
  }
}

absl::Status Journal::Append(const PostedEvent& event) {
  REEL_ASSIGN_OR_RETURN(const std::string line, LineOf(event));
  if (!writable_.ok()) return absl::UnavailableError(writable_.message());
  const auto failure = [&](int cause) {
    torn_ = ftruncate(file_, bytes_) != 0;
    return absl::UnavailableError(FileError(path_, "write", cause).message());
  };
  if (torn_ && ftruncate(file_, bytes_) != 0) return failure(errno);
  torn_ = false;
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t written = write(file_, rest.data(), rest.size());
    if (written < 0) return failure(errno);
    rest.remove_prefix(written);
  }
  bytes_ += std::ssize(line);
  unsynced_ = true;
  return absl::OkStatus();
}

absl::Status Journal::Sync() {
  if (!unsynced_.exchange(false) || fdatasync(file_) == 0) return absl::OkStatus();
  return FileError(path_, "write", errno);
}

}  // namespace reel::internal
