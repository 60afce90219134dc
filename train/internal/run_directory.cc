#include "reel/train/internal/run_directory.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = ".lock";
constexpr const char* kNextCheckpointFile = "checkpoint.safetensors.partial";

absl::Status Remove(const fs::path& path) {
  return unlink(path.c_str()) == 0 || errno == ENOENT ? absl::OkStatus()
                                                      : FileError(path, "remove", errno);
}

// What a process that was killed while writing leaves behind.
bool IsDraft(const fs::path& path) {
  const std::string name = path.filename();
  return name.ends_with(".partial") &&
         std::ranges::any_of(
             std::array{kConfigFile, kModelFile, kCheckpointFile, kMetricsFile, kReportFile},
             [&](const char* file) { return name.starts_with(file); });
}

bool IsFileAt(int descriptor, const fs::path& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

void MakeAbsolute(std::string& path) {
  std::error_code error;
  if (!path.empty() && path != kStandardInput) path = fs::absolute(path, error).lexically_normal();
}

}  // namespace

RunDirectory::~RunDirectory() {
  if (lock_ >= 0) {
    // While it is still held, so that nobody who locks this file later takes it for the current
    // one.
    unlink((path_ / kLockFile).c_str());
    close(lock_);
  }
  for (std::error_code ignored; !taken_over_ && !provisional_.empty(); provisional_.pop_back())
    fs::remove(provisional_.back(), ignored);
}

absl::Status RunDirectory::Claim(IfExists if_exists) {
  std::error_code error;
  if (Exists(path_) && !fs::is_directory(path_, error))
    return BadInput(path_.string(), ": output is not a directory");
  std::vector<fs::path> missing;
  for (fs::path level = path_; level.has_relative_path() && !Exists(level);
       level = level.parent_path())
    missing.insert(missing.begin(), level);
  fs::create_directories(path_, error);
  if (error) return FileError(path_, "create the directory", error.value());
  REEL_RETURN_IF_ERROR(Lock());
  provisional_ = missing;

  bool empty = true;
  for (const fs::path& file : Files()) {
    if (IsDraft(file)) {
      REEL_RETURN_IF_ERROR(Remove(file));
    } else if (file.filename() != kLockFile) {
      empty = false;
    }
  }
  if (empty || if_exists != IfExists::kRefuse) return absl::OkStatus();
  return absl::AlreadyExistsError(
      path_.string() +
      ": the directory is not empty; set another output, or pass --resume or --overwrite");
}

// The kernel releases the lock when the process ends, however it does, so none is ever stale.
absl::Status RunDirectory::Lock() {
  const fs::path path = path_ / kLockFile;
  while (lock_ < 0) {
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

std::vector<fs::path> RunDirectory::Files() const {
  std::error_code error;
  return {fs::directory_iterator(path_, error), fs::directory_iterator()};
}

absl::StatusOr<std::optional<Checkpoint>> RunDirectory::LoadCheckpoint(
    const std::function<void(const std::string&)>& warn) {
  absl::StatusOr<Checkpoint> checkpoint = ReadCheckpoint(path_ / kCheckpointFile);
  has_checkpoint_ = checkpoint.ok();
  const absl::Status fault = checkpoint.status();
  if (absl::IsInvalidArgument(fault) || absl::IsNotFound(fault)) {
    checkpoint = ReadCheckpoint(path_ / kPreviousCheckpointFile);
    if (absl::IsNotFound(fault) && absl::IsNotFound(checkpoint.status())) {
      repeats_finished_run_ = Exists(path_ / kMetricsFile);
      return std::nullopt;
    }
    if (!checkpoint.ok()) {
      return BadInput((absl::IsNotFound(fault) ? checkpoint.status() : fault).message(),
                      "; no other checkpoint is whole, so --overwrite must start afresh");
    }
    if (warn) warn(Text(fault.message(), "; going on from the checkpoint before it"));
  }
  if (!checkpoint.ok()) return checkpoint.status();
  resumed_ = true;
  return *std::move(checkpoint);
}

absl::Status RunDirectory::Start(RunConfig resolved, const Curves& curves) {
  REEL_ASSIGN_OR_RETURN(resolved.data.paths, resolved.data.Files());
  std::ranges::for_each(resolved.data.paths, MakeAbsolute);
  MakeAbsolute(resolved.data.cache);
  MakeAbsolute(resolved.titles.path);
  MakeAbsolute(resolved.train.init_from);
  config_yaml_ = ConfigSchema(resolved).ToYaml();
  if (repeats_finished_run_ && ReadFile(path_ / kConfigFile).value_or("") != config_yaml_) {
    return absl::AlreadyExistsError(path_.string() +
                                    ": the directory holds a finished run with another config and "
                                    "no checkpoint; set another output, or pass --overwrite");
  }
  if (!Exists(path_ / kConfigFile)) {
    provisional_.push_back(path_ / kConfigFile);
    REEL_RETURN_IF_ERROR(WriteFileAtomically(path_ / kConfigFile, config_yaml_));
  }
  provisional_.push_back(events_.emplace(path_).path());
  return LogCurves(curves);
}

absl::Status RunDirectory::LogCurves(const Curves& curves) {
  if (!events_) return absl::OkStatus();
  events_->Add(curves);
  return events_->Flush();
}

absl::Status RunDirectory::SaveModel(const StoredModel& model) {
  REEL_RETURN_IF_ERROR(WriteModelFile(path_ / kModelFile, model));
  return TakeOver(kModelFile);
}

absl::Status RunDirectory::SaveCheckpoint(const Checkpoint& checkpoint) {
  const fs::path next = path_ / kNextCheckpointFile;
  const fs::path current = path_ / kCheckpointFile;
  const fs::path previous = path_ / kPreviousCheckpointFile;
  REEL_RETURN_IF_ERROR(WriteCheckpoint(next, checkpoint));
  if (std::exchange(has_checkpoint_, true)) {
    REEL_RETURN_IF_ERROR(Remove(previous));
    // A link leaves no moment without a current checkpoint, but not every file system has them.
    if (link(current.c_str(), previous.c_str()) != 0)
      static_cast<void>(rename(current.c_str(), previous.c_str()));
  }
  REEL_RETURN_IF_ERROR(RenameDurably(next, current));
  return TakeOver(kCheckpointFile);
}

absl::Status RunDirectory::TakeOver(const char* saved) {
  if (std::exchange(taken_over_, true)) return absl::OkStatus();
  for (const std::string_view name : {kPreviousCheckpointFile, kCheckpointFile, kModelFile}) {
    if (!resumed_ && name != saved) REEL_RETURN_IF_ERROR(Remove(path_ / name));
  }
  for (const fs::path& file : Files()) {
    const bool old_events = EventFile::HasItsName(file) && events_ && file != events_->path();
    if (old_events || file.filename() == kMetricsFile || file.filename() == kReportFile)
      REEL_RETURN_IF_ERROR(Remove(file));
  }
  return WriteFileAtomically(path_ / kConfigFile, config_yaml_);
}

absl::Status RunDirectory::Finish(const RunReport& report, const std::string& html) {
  if (events_) events_->Add("test", report.evaluation.test, report.curves.Best()->step);
  REEL_RETURN_IF_ERROR(LogCurves(report.curves));
  if (has_checkpoint_) REEL_RETURN_IF_ERROR(Remove(path_ / kPreviousCheckpointFile));
  REEL_RETURN_IF_ERROR(WriteFileAtomically(path_ / kReportFile, html));
  // Last, so that it marks a run as finished.
  return WriteFileAtomically(path_ / kMetricsFile, ToJson(report));
}

}  // namespace reel::internal
