// The subcommands of `reel`. Results go to stdout, and everything else to stderr.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "reel/models/parts.h"
#include "reel/recommend/options.h"

namespace reel::cli {

struct Program : Parts {
  std::string name;
};

// --items and --users.
struct TableFlags {
  // `words`, and then the keys that these stand for.
  std::vector<std::string> After(std::vector<std::string> words) const;

  std::optional<std::string> items;
  std::optional<std::string> users;
};

struct TrainCommand {
  // A config, more logs, and key=value; see Arguments.
  std::vector<std::string> words;
  std::vector<std::string> logs;
  TableFlags tables;
  std::optional<std::string> titles;
  bool overwrite = false;
  bool resume = false;
  bool refresh = false;
  bool profile = false;

  absl::Status Run(const Program& program) const;
};

struct SweepCommand {
  std::vector<std::string> words;
  std::vector<std::string> logs;
  TableFlags tables;
  bool overwrite = false;
  bool resume = false;

  absl::Status Run(const Program& program) const;
};

struct InspectCommand {
  std::vector<std::string> words;
  std::vector<std::string> logs;
  TableFlags tables;
  bool json = false;
  bool events = false;
  bool raw_ids = false;

  absl::Status Run(const Program& program) const;
};

struct EvaluateCommand {
  std::string run;
  std::vector<std::string> overrides;
  std::optional<std::string> log;
  TableFlags tables;
  bool json = false;

  absl::Status Run(const Program& program) const;
};

// What `recommend` and `score` both take.
struct AnswerFlags {
  std::string run;
  // More logs, and key=value.
  std::vector<std::string> words;
  std::vector<std::string> input;
  // The time of the request, written as in a log.
  std::optional<std::string> at;
  TableFlags tables;
  bool raw_ids = false;
};

struct RecommendCommand : AnswerFlags {
  // In place of `input`, with its times.
  std::string history;
  std::optional<std::string> times;
  int64_t k = 10;
  IdLists allow;
  IdLists deny;
  std::optional<std::string> titles;
  // As in "liked=1,bought=3".
  std::optional<std::string> rank_by;
  int64_t retrieve = RecommendOptions().retrieve;

  absl::Status Run(const Program& program) const;
};

struct ScoreCommand : AnswerFlags {
  std::string candidates;

  absl::Status Run(const Program& program) const;
};

struct GenerateCommand {
  std::vector<std::string> overrides;

  absl::Status Run(const Program& program) const;
};

struct KeysCommand {
  static absl::Status Run(const Program& program);
};

}  // namespace reel::cli
