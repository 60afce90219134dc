// Several files change at one stroke by way of symbolic links. Each name first becomes a link to
// `current/NAME` in the hidden folder, where `current` leads to hard links of the old files. One
// rename turns `current` to the drafts, and then the links give way to plain files again.
#include "reel/train/run/output_directory.h"

#include <algorithm>
#include <cerrno>
#include <ranges>
#include <system_error>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/train/run/files.h"

namespace reel::internal {
namespace {

namespace fs = std::filesystem;

// These are inside kWorkFolder.
constexpr const char* kLock = "lock";
constexpr const char* kNotes = "notes";
constexpr const char* kRefreshes = "refresh";
constexpr const char* kDrafts = "drafts";
constexpr const char* kOld = "old";
constexpr const char* kCurrent = "current";
constexpr const char* kNextLink = "link";

fs::path LinkTargetOf(const std::string& name) { return fs::path(kWorkFolder) / kCurrent / name; }

bool IsFileAt(int descriptor, const fs::path& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

}  // namespace

OutputDirectory::~OutputDirectory() {
  std::error_code ignored;
  if (lock_ >= 0) {
    if (SettleLinks().ok()) fs::remove_all(Work(kDrafts), ignored);
    // While it is still held, so that nobody who locks this file later takes it for the current
    // one.
    fs::remove(Work(kLock), ignored);
    close(lock_);
    rmdir(Work().c_str());
  }
  for (const fs::path& level : created_) rmdir(level.c_str());
}

absl::Status OutputDirectory::Claim(bool must_be_empty) {
  std::error_code error;
  if (Exists(path_) && !fs::is_directory(path_, error))
    return BadInput(path_.string(), ": output is not a directory");
  for (fs::path level = path_; level.has_relative_path() && !Exists(level);
       level = level.parent_path())
    created_.push_back(level);
  fs::create_directories(path_, error);
  if (error) return FileError(path_, "create the directory", error.value());
  REEL_RETURN_IF_ERROR(Lock());

  REEL_RETURN_IF_ERROR(SettleLinks());
  fs::remove_all(Work(kDrafts), error);
  if (!error) fs::create_directory(Work(kDrafts), error);
  if (error) return FileError(path_, "write", error.value());
  if (!must_be_empty || NamesIn(path_) == std::vector<std::string>{kWorkFolder})
    return absl::OkStatus();
  return absl::AlreadyExistsError(
      path_.string() +
      ": the directory is not empty; set another output, or pass --resume or --overwrite");
}

// The kernel releases the lock when the process ends, however it does, so none is ever stale.
absl::Status OutputDirectory::Lock() {
  const fs::path path = Work(kLock);
  while (lock_ < 0) {
    if (mkdir(Work().c_str(), 0777) != 0 && errno != EEXIST)
      return FileError(path_, "write", errno);
    const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) return FileError(path_, "write", errno);
    // Some network file systems have no locks. There, not training at all would be worse.
    const bool taken = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!taken && IsFileAt(file, path)) {
      lock_ = file;
    } else {
      close(file);
    }
    if (taken)
      return absl::AlreadyExistsError(path_.string() +
                                      ": another run is using the directory; set another output");
  }
  return absl::OkStatus();
}

fs::path OutputDirectory::Work(std::string_view name) const { return path_ / kWorkFolder / name; }
fs::path OutputDirectory::Notes() const { return Work(kNotes); }
fs::path OutputDirectory::Refreshes() const { return Work(kRefreshes); }
fs::path OutputDirectory::Draft(std::string_view name) const { return Work(kDrafts) / name; }

absl::Status OutputDirectory::Publish(std::string_view name) const {
  return RenameDurably(Draft(name), path_ / name);
}

absl::Status OutputDirectory::PublishTogether(const std::vector<std::string>& names) const {
  for (std::error_code error; const std::string& name : names) {
    if (fs::is_directory(path_ / name, error)) return FileError(path_ / name, "write", EISDIR);
  }
  const bool switched = SwitchThroughLinks(names);
  REEL_RETURN_IF_ERROR(SettleLinks());
  if (switched) return absl::OkStatus();
  for (const std::string& name : std::views::reverse(names))
    REEL_RETURN_IF_ERROR(RemoveFile(path_ / name));
  for (const std::string& name : names) {
    if (Exists(Draft(name))) REEL_RETURN_IF_ERROR(Publish(name));
  }
  return absl::OkStatus();
}

bool OutputDirectory::SwitchThroughLinks(const std::vector<std::string>& names) const {
  const auto point = [&](const fs::path& link, const fs::path& target) {
    return symlink(target.c_str(), Work(kNextLink).c_str()) == 0 &&
           RenameDurably(Work(kNextLink), link).ok();
  };
  const auto keep_old = [&](const std::string& name) {
    return !Exists(path_ / name) || linkat(AT_FDCWD, (path_ / name).c_str(), AT_FDCWD,
                                           (Work(kOld) / name).c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  const auto become_link = [&](const std::string& name) {
    return (!Exists(path_ / name) && !Exists(Draft(name))) ||
           point(path_ / name, LinkTargetOf(name));
  };
  return mkdir(Work(kOld).c_str(), 0777) == 0 && std::ranges::all_of(names, keep_old) &&
         point(Work(kCurrent), kOld) && std::ranges::all_of(names, become_link) &&
         point(Work(kCurrent), kDrafts);
}

absl::Status OutputDirectory::SettleLinks() const {
  std::error_code error;
  for (const std::string& name : NamesIn(path_)) {
    if (fs::read_symlink(path_ / name, error) != LinkTargetOf(name)) continue;
    const fs::path file = path_ / LinkTargetOf(name);
    REEL_RETURN_IF_ERROR(Exists(file) ? RenameDurably(file, path_ / name)
                                      : RemoveFile(path_ / name));
  }
  for (const char* name : {kNextLink, kCurrent, kOld}) {
    fs::remove_all(Work(name), error);
    if (error) return FileError(Work(name), "remove", error.value());
  }
  return absl::OkStatus();
}

absl::Status OutputDirectory::RefuseToReplace(std::string_view name, std::string_view why) const {
  return absl::AlreadyExistsError(Text((path_ / name).string(), ": --resume would replace it, but ",
                                       why, "; move it, set another output, or pass --overwrite"));
}

}  // namespace reel::internal
