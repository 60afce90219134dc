#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "reel/comm/ranks.h"
#include "reel/data/split.h"
#include "reel/models/ranker.h"
#include "reel/train/eval/metrics.h"

namespace reel::internal {

// Has each rank compute the numbers of its share of the users, from `first` up to `end`. A user's
// numbers start at `offset_of(user)`. All get the numbers of all.
using ShareScorer = std::function<std::vector<int32_t>(int64_t first, int64_t end)>;
std::vector<int32_t> ShareOut(const Ranks& ranks, int64_t users,
                              const std::function<int64_t(int64_t)>& offset_of,
                              const ShareScorer& score);

// Scores rankers on the validation targets or the test targets. Validation during training, the
// final test and the baselines all go through it.
class Evaluator {
 public:
  struct Result {
    Metrics metrics;
    // Of WantedBy each user. Of a set, one that lies beyond the last cut-off is kUnranked.
    TargetRanks ranks;
  };

  // Takes `most_users` of the users, at random but always the same, or with 0 all of them.
  Evaluator(const Split& split, HeldOut part, int64_t most_users, std::span<const int64_t> cutoffs,
            Ranks ranks);

  const HeldOutEvents& events() const { return events_; }
  // How many users those are a sample of.
  int64_t population() const { return population_; }
  const Scoring& scoring() const { return scoring_; }
  // The distinct items of a user's targets, in order. Unknown ones cannot be told apart, and each
  // counts.
  std::span<const int32_t> WantedBy(int64_t user) const {
    return std::span(wanted_).subspan(offsets_[user], offsets_[user + 1] - offsets_[user]);
  }

  Result Score(const Ranker& ranker) const;

 private:
  // For the users from `first` up to `end`.
  std::vector<int32_t> RankEach(const Ranker& ranker, int64_t first, int64_t end) const;
  std::vector<int32_t> FindInLists(const Ranker& ranker, int64_t first, int64_t end) const;

  HeldOutEvents events_;
  int64_t population_;
  int64_t items_;
  Scoring scoring_;
  Ranks ranks_;
  std::vector<int32_t> wanted_;
  std::vector<int64_t> offsets_ = {0};
};

}  // namespace reel::internal
