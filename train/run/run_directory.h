#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "reel/train/report/tensorboard.h"
#include "reel/train/run/files.h"
#include "reel/train/run/output_directory.h"
#include "reel/train/run/provenance.h"
#include "reel/train/run_report.h"

namespace reel::internal {

// The names in a directory that a run may have written, and those that it would write.
std::vector<std::string> FilesOfAnyRun(const std::filesystem::path& directory);

// The files of one run, in the order that it deals with them. Whenever the process dies, those in
// the directory are all of one run. A run that ends without having saved anything leaves the
// directory as it was.
class RunDirectory {
 public:
  RunDirectory(std::filesystem::path path, IfExists if_exists)
      : directory_(std::move(path)), if_exists_(if_exists) {}
  ~RunDirectory();
  RunDirectory(const RunDirectory&) = delete;
  RunDirectory& operator=(const RunDirectory&) = delete;

  // Creates the directory, and locks it for as long as this object or the process lasts.
  absl::Status Claim();

  // The latest that is whole, or none if none was ever written. `warn` may be empty.
  absl::StatusOr<std::optional<Checkpoint>> LoadCheckpoint(
      const std::function<void(const std::string&)>& warn);

  // Refuses to replace a file that is not this run's, unless it is to overwrite. The `checkpoint`
  // that it goes on from may be null, and needs neither its latest weights nor its optimizer.
  absl::Status Start(const RunConfig& resolved, const LogDigest& log, const Checkpoint* checkpoint);
  // Replaces the config that Start had, once the search has ended and saved a checkpoint.
  absl::Status Settle(const RunConfig& chosen, const LogDigest& log);
  absl::Status LogCurves(const Curves& curves);
  absl::Status SaveModel(const StoredModel& model);
  absl::Status SaveRefit(const StoredModel& evaluated, const StoredModel& shipped);
  absl::Status SaveCheckpoint(const Checkpoint& checkpoint);
  absl::Status Finish(const RunReport& report, const std::string& html);

 private:
  // It fills `superseded_`.
  absl::Status ListOwnFiles(const std::string& config_yaml, const Checkpoint* checkpoint);
  // Once this run has something to save, puts its files in place of what it found.
  absl::Status TakeOver();
  absl::Status NoteStart();

  OutputDirectory directory_;
  IfExists if_exists_;
  Ledger ledger_;
  // Those of its config and its events, for NoteStart to add.
  std::vector<std::string> first_marks_;
  std::optional<EventFile> events_;
  // What TakeOver replaces by a draft, or removes.
  std::vector<std::string> superseded_;
  // What to remove again unless something is saved.
  std::vector<std::filesystem::path> provisional_;
  // Whether kCheckpointFile is whole and this run's.
  bool has_checkpoint_ = false;
  // False if another's file has the name kPreviousCheckpointFile.
  bool keeps_previous_ = true;
};

}  // namespace reel::internal
