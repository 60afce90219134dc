#pragma once

#include <string>
#include <vector>

#include "reel/core/config.h"
#include "reel/core/internal/status.h"
#include "reel/models/parts.h"
#include "reel/train/run.h"
#include "reel/train/sweep/search_space.h"

namespace reel::cli {

// The words of a command line that are not flags, by what they are. A shell expands `--data *.csv`
// into one flag and many such words.
struct Arguments {
  // `flagged_logs` were given by a flag. Unless a log is known to be among the words, the first
  // that does not look like one is the config. A run's directory stands for its config.
  Arguments(const std::vector<std::string>& words, std::vector<std::string> flagged_logs,
            bool has_log);

  // The config or else the starter recipe, with the logs and the overrides.
  absl::StatusOr<RunConfig> ReadConfig(const Parts& parts) const;
  absl::StatusOr<RunConfig> ReadRunToRefresh(const Parts& parts) const;
  // The same for a config with a `sweep` section.
  absl::StatusOr<SearchSpace> ReadSweep(const Parts& parts) const;

  std::string config;
  std::vector<std::string> logs;
  std::vector<std::string> overrides;

 private:
  bool Sets(const char* start) const;
  // Gives `run` the logs, and without a config an output that is named after them.
  absl::Status Complete(RunConfig& run, const char* output_suffix) const;
};

inline IfExists IfExistsOf(bool overwrite, bool resume) {
  if (resume) return IfExists::kResume;
  return overwrite ? IfExists::kOverwrite : IfExists::kRefuse;
}

}  // namespace reel::cli
