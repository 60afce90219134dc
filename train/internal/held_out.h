// What validation and test share: whom to score, and which rank does.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "reel/data/split.h"
#include "reel/train/evaluation.h"
#include "reel/train/ranks.h"

namespace reel::internal {

// `most` of the users, at random but always the same, and in their order. 0 keeps all.
HeldOutEvents SampleOf(HeldOutEvents events, int64_t most);

// Has each rank compute `width` numbers for each of its share of the histories, which begins at
// `first`. All get the numbers of all.
using ShareScorer =
    std::function<std::vector<int32_t>(size_t first, std::span<const History> share)>;
std::vector<int32_t> ShareOut(const Ranks& ranks, std::span<const History> histories, int64_t width,
                              const ShareScorer& score);

// `horizon` items for each user: the target, and then the other distinct items that are held out,
// with -1 for none.
std::vector<int32_t> AllTargets(const HeldOutEvents& events);

// Of ranks that go with those, each user's first.
std::vector<int32_t> OfNextEvents(const HeldOutEvents& events, std::span<const int32_t> ranks);

// The metrics of such ranks, with recall where the horizon is above 1.
Metrics MetricsOf(const HeldOutEvents& events, std::span<const int32_t> ranks,
                  std::span<const int64_t> cutoffs);

// The ranks of AllTargets by `model`, a Model or a Scorer.
template <typename Ranker>
std::vector<int32_t> RankTogether(const Ranks& ranks, const Ranker& model,
                                  const HeldOutEvents& events) {
  const std::vector<int32_t> targets = AllTargets(events);
  const int64_t each = events.horizon;
  return ShareOut(ranks, events.histories, each, [&](size_t first, std::span<const History> share) {
    return model.Rank(share, std::span(targets).subspan(first * each, share.size() * each));
  });
}

}  // namespace reel::internal
