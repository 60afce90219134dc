#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "reel/train/internal/run_directory.h"
#include "reel/train/sweep.h"

namespace reel::internal {

// The files of a sweep. A run's are named after its log and all that decides its result, so none is
// ever taken for another's. Whenever the process dies, each file is whole or absent.
class SweepDirectory {
 public:
  using Warn = std::function<void(const std::string&)>;

  // `warn` may be empty.
  SweepDirectory(const std::filesystem::path& path, Warn warn)
      : path_(path), warn_(std::move(warn)), lock_(path) {}

  // These two come first. What is to be overwritten stays until something new is saved.
  absl::Status Claim(IfExists if_exists);
  void SetLog(const Log& log);

  // These give none for a file that is damaged too, with a warning.
  std::optional<TrialRun> Recall(const RunConfig& config) const;
  std::optional<Checkpoint> LoadCheckpoint(const RunConfig& config) const;

  absl::Status SaveCheckpoint(const RunConfig& config, const Checkpoint& checkpoint);
  absl::Status SaveRun(const RunConfig& config, const TrialRun& run);
  // They are ranked, and the first did not fail.
  absl::Status SaveResults(std::span<const TrialResult> results) const;

 private:
  std::filesystem::path PathOf(const RunConfig& config, const char* extension) const;
  template <typename T>
  std::optional<T> IfWhole(const std::filesystem::path& path,
                           const std::function<absl::StatusOr<T>()>& read) const;
  absl::Status PrepareToSave();

  std::filesystem::path path_;
  Warn warn_;
  RunDirectory lock_;
  // The start of the names of this log's files.
  std::string log_name_;
  bool has_old_files_ = false;
};

}  // namespace reel::internal
