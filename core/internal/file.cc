#include "reel/core/internal/file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include <unistd.h>

#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

constexpr std::string_view kDraftEnd = ".partial";

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

// These two leave the cause of a failure in errno.
bool WriteWhole(std::FILE* file, std::string_view bytes) {
  return bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file) == 1;
}
bool FlushToDisk(std::FILE* file) { return std::fflush(file) == 0 && fsync(fileno(file)) == 0; }

}  // namespace

absl::Status FileError(const std::filesystem::path& path, std::string_view action,
                       int error_number) {
  const std::string message =
      Text(path.string(), ": cannot ", action, ": ", std::generic_category().message(error_number));
  switch (error_number) {
    case ENOENT:
      return absl::NotFoundError(message);
    case EACCES:
    case EEXIST:
    case EISDIR:
    case ENAMETOOLONG:
    case ENOTDIR:
    case EROFS:
      return absl::InvalidArgumentError(message);
    default:
      return absl::UnavailableError(message);
  }
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, size_t most_bytes) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (file == nullptr) return FileError(path, "open", errno);
  std::string contents;
  std::array<char, 1 << 16> chunk{};
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    contents.append(chunk.data(), count);
    if (contents.size() > most_bytes) {
      return BadInput(path.string(), ": larger than the limit of ", most_bytes, " bytes");
    }
  }
  if (std::ferror(file.get()) != 0) return FileError(path, "read", errno);
  return contents;
}

bool Exists(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

std::vector<std::string> NamesIn(const std::filesystem::path& directory) {
  std::error_code error;
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(directory, error))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

absl::Status RemoveFile(const std::filesystem::path& path) {
  return unlink(path.c_str()) == 0 || errno == ENOENT ? absl::OkStatus()
                                                      : FileError(path, "remove", errno);
}

absl::Status RenameDurably(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) return FileError(to, "write", errno);
  // Not every file system can sync a directory, and the rename has happened either way.
  const File directory(std::fopen(to.has_parent_path() ? to.parent_path().c_str() : ".", "re"));
  if (directory != nullptr) fsync(fileno(directory.get()));
  return absl::OkStatus();
}

absl::StatusOr<DraftFile> DraftFile::Of(const std::filesystem::path& path) {
  DraftFile made;
  made.path_ = path;
  // A thread, or a process on another machine, may be writing under the same process id.
  for (int64_t number = getpid(); made.file_ == nullptr; ++number) {
    const std::string draft = Text(path.string(), ".", number, kDraftEnd);
    std::FILE* file = std::fopen(draft.c_str(), "wbxe");
    if (file == nullptr && errno != EEXIST) return FileError(path, "write", errno);
    made.file_ = {file, Discard{draft}};
  }
  return made;
}

absl::Status DraftFile::Write(std::string_view bytes) {
  return WriteWhole(file_.get(), bytes) ? absl::OkStatus() : FileError(path_, "write", errno);
}

absl::Status DraftFile::Commit() {
  if (!FlushToDisk(file_.get())) return FileError(path_, "write", errno);
  std::string& draft = file_.get_deleter().draft;
  REEL_RETURN_IF_ERROR(RenameDurably(draft, path_));
  draft.clear();
  return absl::OkStatus();
}

void DraftFile::Discard::operator()(std::FILE* file) const {
  CloseFile()(file);
  if (!draft.empty()) unlink(draft.c_str());
}

absl::Status WriteFileAtomically(const std::filesystem::path& path,
                                 std::span<const std::string_view> pieces) {
  REEL_ASSIGN_OR_RETURN(DraftFile file, DraftFile::Of(path));
  for (const std::string_view piece : pieces) REEL_RETURN_IF_ERROR(file.Write(piece));
  return file.Commit();
}

absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view contents) {
  return WriteFileAtomically(path, std::span(&contents, 1));
}

std::string_view DraftedName(std::string_view name) {
  if (!name.ends_with(kDraftEnd)) return {};
  name.remove_suffix(kDraftEnd.size());
  const size_t dot = name.find_last_not_of("0123456789");
  const bool is_numbered = dot < name.size() && dot + 1 < name.size() && name[dot] == '.';
  return is_numbered ? name.substr(0, dot) : std::string_view();
}

absl::Status AppendDurably(const std::filesystem::path& path, std::string_view contents) {
  const File file(std::fopen(path.c_str(), "abe"));
  return file != nullptr && WriteWhole(file.get(), contents) && FlushToDisk(file.get())
             ? absl::OkStatus()
             : FileError(path, "write", errno);
}

}  // namespace reel::internal
