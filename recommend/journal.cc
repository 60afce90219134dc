#include "reel/recommend/journal.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/data/read_log.h"

namespace reel::internal {
namespace {

constexpr int64_t kAllBytes = std::numeric_limits<int64_t>::max();

// Only as FormatTime writes it, which no key of the reader makes mean anything else.
std::optional<int64_t> TimeIn(const std::string& text) {
  const absl::StatusOr<int64_t> time = ParseTime("", text);
  return time.ok() && FormatTime(*time) == text ? std::optional(*time) : std::nullopt;
}

// The first line sets the `columns`.
absl::StatusOr<PostedEvent> ParseLine(const std::string& line, std::optional<LogColumns>& columns) {
  const auto row = nlohmann::ordered_json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto is_cell = [](const auto& value) { return value.is_string() || value.is_null(); };
  if (!row.is_object() || row.size() < 2 || !std::ranges::all_of(row, is_cell))
    return BadInput("this is not a line of a journal; mend or delete it, or pass a log as --input");
  std::vector<std::pair<std::string, std::string>> cells;
  for (const auto& [name, value] : row.items())
    cells.emplace_back(name, value.is_null() ? "" : value.get<std::string>());
  const std::optional<int64_t> time = cells.size() > 2 ? TimeIn(cells[2].second) : std::nullopt;
  if (!columns)
    columns = {.user = cells[0].first, .item = cells[1].first, .time = time ? cells[2].first : ""};
  const bool has_times = !columns->time.empty();
  if (cells[0].first != columns->user || cells[1].first != columns->item ||
      (has_times && (!time || cells[2].first != columns->time)))
    return BadInput("this line does not start with the members that the first line has");
  return PostedEvent{.user = std::move(cells[0].second),
                     .item = std::move(cells[1].second),
                     .time = has_times ? time : std::nullopt,
                     .details = {cells.begin() + (has_times ? 3 : 2), cells.end()}};
}

struct JournalLines {
  // Unless there are none.
  std::optional<LogColumns> columns;
  // With the last one's line feed, which the file may lack.
  int64_t bytes = 0;
};

absl::StatusOr<JournalLines> ReadLines(const std::filesystem::path& path, int64_t most_bytes,
                                       const EventVisitor& replay) {
  JournalLines lines;
  if (!Exists(path)) return lines;
  std::ifstream in(path, std::ios::binary);
  if (!in) return FileError(path, "read", errno);
  std::string line;
  for (int64_t number = 1; lines.bytes < most_bytes && std::getline(in, line); ++number) {
    // A last line that was cut short was never acknowledged. But any other file must stay whole.
    if (in.eof() && (number > 1 || line.starts_with("{\"")) && !nlohmann::json::accept(line)) break;
    if (line.find_first_not_of(" \r") != std::string::npos) {
      const absl::StatusOr<PostedEvent> event = ParseLine(line, lines.columns);
      if (!event.ok()) return At(Text(path.string(), ":", number), event.status());
      replay(*event);
    }
    lines.bytes += std::ssize(line) + 1;
  }
  if (in.bad()) return FileError(path, "read", errno);
  return lines;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Journal>> Journal::Open(const std::filesystem::path& path,
                                                       const LogColumns& columns,
                                                       const EventVisitor& replay) {
  std::unique_ptr<Journal> journal(new Journal(path, columns));
  absl::Status attached = journal->Attach(replay);
  if (attached.ok()) return journal;
  if (!absl::IsPermissionDenied(attached)) return attached;
  REEL_ASSIGN_OR_RETURN(const JournalLines lines, ReadLines(path, kAllBytes, replay));
  journal->bytes_ = lines.bytes;
  return journal;
}

Journal::~Journal() {
  Sync().IgnoreError();
  if (file_ >= 0) close(file_);
}

absl::Status Journal::Attach(const EventVisitor& replay) {
  attached_ = false;
  if (std::error_code error; Exists(path_) && !std::filesystem::is_regular_file(path_, error))
    return BadInput(path_.string(), ": a journal must be a plain file");
  const int opened = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (opened < 0) {
    const int cause = errno;
    const absl::Status fault = FileError(path_, "write", cause);
    const bool is_read_only = cause == EACCES || cause == EROFS || cause == EPERM;
    return is_read_only ? absl::PermissionDeniedError(fault.message()) : fault;
  }
  if (file_ < 0) {
    file_ = opened;
  } else {
    fdatasync(file_);
    dup3(opened, file_, O_CLOEXEC);
    close(opened);
  }
  if (flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return absl::FailedPreconditionError(Text(
        path_.string(), ": another server is writing this journal; give each its own --journal"));

  REEL_ASSIGN_OR_RETURN(const JournalLines lines, ReadLines(path_, kAllBytes, replay));
  columns_ = lines.columns.value_or(columns_);
  bytes_ = lines.bytes;
  struct stat file = {};
  // At once, so that training can read the file.
  if (fstat(file_, &file) != 0 || (file.st_size > bytes_ && ftruncate(file_, bytes_) != 0) ||
      (file.st_size < bytes_ && write(file_, "\n", 1) != 1))
    return FileError(path_, "write", errno);
  identity_ = {file.st_dev, file.st_ino};
  attached_ = true;
  return absl::OkStatus();
}

absl::Status Journal::Prepare() {
  struct stat file = {};
  if (attached_ && stat(path_.c_str(), &file) == 0 &&
      identity_ == decltype(identity_)(file.st_dev, file.st_ino) && file.st_size == bytes_)
    return absl::OkStatus();
  const absl::Status attached = Attach([](const PostedEvent& /*event*/) {});
  return attached.ok() ? attached : absl::UnavailableError(attached.message());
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
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t written = write(file_, rest.data(), rest.size());
    if (written < 0) {
      const int cause = errno;
      attached_ = ftruncate(file_, bytes_) == 0;
      return absl::UnavailableError(FileError(path_, "write", cause).message());
    }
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

absl::Status Journal::Replay(int64_t bytes, const EventVisitor& replay) const {
  return ReadLines(path_, bytes, replay).status();
}

}  // namespace reel::internal
