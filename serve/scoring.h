// Scores the whole catalogue after each of many histories, a batch at a time, on the current
// device.
//
// The model sees the latest max_len known items of a history. `exclude_seen` leaves out all of its
// items, however old. A history without times counts as happening at one moment, which is also that
// of its request.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reel/data/log.h"
#include "reel/models/recommender.h"
#include "reel/serve/shortlist.h"

namespace reel {

// The rank of each history's target, as RankTargets defines it.
std::vector<int32_t> RankAfterHistories(const Recommender& model,
                                        std::span<const History> histories,
                                        std::span<const int32_t> targets, bool exclude_seen);

struct ScoredIndex {
  int32_t item = 0;
  float score = 0;
};

// Up to `k` items for each history, best first.
std::vector<std::vector<ScoredIndex>> BestAfterHistories(const Recommender& model,
                                                         std::span<const History> histories,
                                                         int64_t k, bool exclude_seen,
                                                         const Shortlist& among = {});

}  // namespace reel
