// What validation and test share: whom to score, and which rank does.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "reel/data/split.h"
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

// The rank of each target by `model`, a Model or a Scorer.
template <typename Ranker>
std::vector<int32_t> RankTogether(const Ranks& ranks, const Ranker& model,
                                  const HeldOutEvents& events) {
  return ShareOut(ranks, events.histories, 1, [&](size_t first, std::span<const History> share) {
    return model.Rank(share, std::span(events.targets).subspan(first, share.size()));
  });
}

}  // namespace reel::internal
