// The classical methods that a model has to beat. Their time and memory are linear in the log.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reel/data/split.h"
#include "reel/models/popularity.h"

namespace reel {

// For each item, the items that most often come within ten events of it. One that comes k events
// later counts 1 / k, and one that comes as much earlier counts half of that.
class SequentialRules {
 public:
  // From the training events. `threads` is as for ReadLog.
  explicit SequentialRules(const Split& split, int64_t threads = 0);

  // Each with its share of the item's count.
  std::span<const ScoredIndex> After(int32_t item) const {
    return std::span(rules_).subspan(offsets_[item], offsets_[item + 1] - offsets_[item]);
  }

 private:
  std::vector<int64_t> offsets_ = {0};
  std::vector<ScoredIndex> rules_;
};

// Ranks by personal frequency, by sequential rules, or by a sum of both. Popularity breaks ties,
// and orders the items for which neither has a score.
class Classical final : public Ranker {
 public:
  struct Options {
    // The weights of the two scores, each of which is 1 for its best item.
    float frequency = 0;
    float rules = 0;
    // An event counts this much less for each step that has come after it.
    float decay = 0.7F;
    Pace pace;
    bool exclude_seen = false;
    int64_t threads = 0;
  };

  // `rules` must outlive this. `counts` are as for Popularity.
  Classical(const SequentialRules& rules, const std::vector<int64_t>& counts);

  std::vector<int32_t> Rank(std::span<const History> histories,
                            std::span<const int32_t> targets) const override;
  BestItems Best(std::span<const History> histories, int64_t k, ItemSubset among) const override;

  void set_options(const Options& options) { options_ = options; }

 private:
  class Tally;

  // Calls `visit(user, scored, others)` from several threads. `scored` has the items that have a
  // score, and `others` is a history under which popularity ranks the rest.
  template <typename Visit>
  void ForEachUser(std::span<const History> histories, const Visit& visit) const;
  bool Precedes(ScoredIndex a, ScoredIndex b) const {
    return a.score != b.score ? a.score > b.score : popularity_.Precedes(a.item, b.item);
  }

  const SequentialRules& rules_;
  Popularity popularity_;
  Options options_;
};

}  // namespace reel
