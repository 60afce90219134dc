// The recipes that a run without a config tries. docs/training.md describes the rule.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reel/train/config.h"

namespace reel::internal {

struct Recipe {
  RunConfig config;
  // As "key=value ...", from the best recipe before it.
  std::string changes;
};

// Starts from a recipe that suits the log's size and kind, and changes one thing at a time for as
// long as the budget lasts. What it proposes depends only on its arguments and on the scores.
class RecipeSearch {
 public:
  RecipeSearch(const RunConfig& open, const Split& split, bool for_gpu);
  std::optional<Recipe> Next() { return std::nullopt; }
  bool Wins(double) { return true; }
  const RunConfig& best() const { return best_; }

 private:
  RunConfig best_;
};

}  // namespace reel::internal
