#pragma once

#include <string>
#include <vector>

#include "reel/core/config.h"
#include "reel/core/internal/status.h"
#include "reel/train/config.h"

namespace reel::cli {

// The words of a command line that are not flags, by what they are. A shell expands `--data *.csv`
// into one flag and many such words.
struct Arguments {
  // `flagged_logs` were given by a flag. Unless a log is known to be among the words, the first
  // that does not look like one is the config. A run's directory stands for its config.
  Arguments(const std::vector<std::string>& words, std::vector<std::string> flagged_logs,
            bool has_log);

  // The config or else the starter recipe, with the logs and the overrides.
  absl::StatusOr<RunConfig> ReadConfig() const;

  std::string config;
  std::vector<std::string> logs;
  std::vector<std::string> overrides;
};

// Applies "dotted.key=value" to `config`, and validates it.
template <typename Config>
absl::StatusOr<Config> WithOverrides(Config config, const std::vector<std::string>& overrides) {
  ConfigSchema schema(config);
  for (const std::string& assignment : overrides) REEL_RETURN_IF_ERROR(schema.Override(assignment));
  REEL_RETURN_IF_ERROR(schema.Validate());
  return config;
}

}  // namespace reel::cli
