#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "reel/train/internal/tensorboard.h"
#include "reel/train/run.h"

namespace reel::internal {

// The files of one run, in the order that it deals with them. Whenever the process dies, each file
// is whole or absent. A run that ends without having saved anything leaves the directory as it was.
class RunDirectory {
 public:
  explicit RunDirectory(std::filesystem::path path) : path_(std::move(path)) {}
  ~RunDirectory();
  RunDirectory(const RunDirectory&) = delete;
  RunDirectory& operator=(const RunDirectory&) = delete;

  // Creates the directory, and locks it for as long as this object or the process lasts.
  absl::Status Claim(IfExists if_exists);

  // The latest that is whole, or none if none was ever written. `warn` may be empty.
  absl::StatusOr<std::optional<Checkpoint>> LoadCheckpoint(
      const std::function<void(const std::string&)>& warn);

  absl::Status Start(RunConfig resolved, const Curves& curves);
  absl::Status LogCurves(const Curves& curves);
  absl::Status SaveModel(const StoredModel& model);
  absl::Status SaveCheckpoint(const Checkpoint& checkpoint);
  absl::Status Finish(const RunReport& report, const std::string& html);

 private:
  absl::Status Lock();
  std::vector<std::filesystem::path> Files() const;
  // Once this run has written `saved`, clears away what is left of an earlier one.
  absl::Status TakeOver(const char* saved);

  std::filesystem::path path_;
  // What to remove again unless something is saved, last first.
  std::vector<std::filesystem::path> provisional_;
  int lock_ = -1;
  std::string config_yaml_;
  std::optional<EventFile> events_;
  bool resumed_ = false;
  // Whether it was to be resumed, but has finished and lost its checkpoint.
  bool repeats_finished_run_ = false;
  bool taken_over_ = false;
  // Whether kCheckpointFile is whole and this run's.
  bool has_checkpoint_ = false;
};

}  // namespace reel::internal
