// The recipes that a run without a config tries. docs/training.md describes the rule.
#pragma once

#include <optional>
#include <set>
#include <string>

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
  // `open` is resolved, and only its search.keys change. The split's log must outlive this.
  RecipeSearch(const RunConfig& open, const Split& split, bool for_gpu);

  // The next to train, until there is none. There is none at all if the first would have no rival.
  std::optional<Recipe> Next();
  // The split whose validation scores a recipe.
  const Split& scored() const { return scored_; }
  // Takes that score, and says whether it is now the best.
  bool Wins(double score);
  // One that never wins.
  double ScoreOfFailure() const { return best_.model.rank.labels.empty() ? 0 : kUndefined; }

  const RunConfig& best() const { return best_; }

 private:
  // `from`, with `wanted`'s value for each key that is open and can have it.
  RunConfig Adopt(const RunConfig& wanted, RunConfig from) const;
  double WorkOfRefit(const RunConfig& recipe) const;
  // Makes the best recipe cheaper until it can be measured and refitted within the budget.
  void Shrink();
  // Skips to a move that leads to a new recipe, which the budget can pay for.
  std::optional<RunConfig> FindMove();

  Split split_;
  Split scored_;
  bool for_gpu_;
  // What is left of it.
  double budget_;
  int64_t validated_users_;
  RunConfig best_;
  std::optional<double> best_score_;
  RunConfig latest_;
  size_t move_ = 0;
  std::set<std::string> tried_;
};

}  // namespace reel::internal
