#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "reel/train/config.h"

namespace reel {

// One point of a search.
struct Trial {
  // Its name under `sweep.variants`, if there are any.
  std::string variant;
  // The keys that the grid and the random draw gave it, with their values.
  std::vector<std::pair<std::string, std::string>> values;
  RunConfig config;

  // As in "wide, train.lr=0.002".
  std::string Label() const;
};

// When a trial is given up. Declare, in search_space.cc, says what each field means.
struct StopRule {
  double share = 0.5;
  double after = 0.3;
  int64_t peers = 4;

  void Declare(Keys keys);
};

// Trials on one log and under one protocol, so that their validation metrics compare.
struct SearchSpace {
  // Gives the log, and the sweep's directory as its `output`.
  RunConfig base;
  std::vector<Trial> trials;
  // Each trial is trained with all of these in turn.
  std::vector<int64_t> seeds;
  StopRule stop;
};

// Reads a run's config that has a `sweep` section, applies "dotted.key=value" overrides, and lists
// the trials. An empty `path` stands for the starter recipe. docs/tuning.md gives the format.
absl::StatusOr<SearchSpace> ReadSearchSpace(const std::filesystem::path& path,
                                            const std::vector<std::string>& overrides = {},
                                            const BranchFactories& branches = BuiltInBranches(),
                                            const LossFactories& losses = BuiltInLosses());

// The keys of that section, as ConfigSchema::ToMarkdown gives them.
std::string SweepKeysAsMarkdown();

}  // namespace reel
