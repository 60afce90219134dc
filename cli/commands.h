// The subcommands of `reel`. Results go to stdout, and everything else to stderr.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

namespace reel::cli {

struct TrainCommand {
  std::string config;
  std::vector<std::string> overrides;
  bool overwrite = false;
  bool profile = false;

  absl::Status Run() const;
};

struct EvaluateCommand {
  std::string run;
  std::vector<std::string> overrides;
  bool json = false;

  absl::Status Run() const;
};

struct RecommendCommand {
  std::string run;
  std::vector<std::string> overrides;
  // One of these two is given.
  std::string history;
  std::optional<std::string> input;
  int64_t k = 10;
  // When the request is made, written as a time in a log is.
  std::optional<std::string> at;

  absl::Status Run() const;
};

struct GenerateCommand {
  std::vector<std::string> overrides;

  absl::Status Run() const;
};

struct KeysCommand {
  static absl::Status Run();
};

}  // namespace reel::cli
