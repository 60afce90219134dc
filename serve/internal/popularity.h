#pragma once

#include <cstdint>
#include <vector>

#include "reel/serve/internal/scoring.h"

namespace reel::internal {

// The items by how often they occurred, for users of whom nothing is known. The lower index wins a
// tie.
class Popularity {
 public:
  explicit Popularity(std::vector<int64_t> counts);

  // Up to `k` items, commonest first, each with its share of the events. With a short list this
  // walks the whole catalogue.
  std::vector<ScoredIndex> Best(int64_t k, const Shortlist& among) const;

  // From 1. An item that does not exist comes after all that do.
  int32_t RankOf(int32_t item) const;

 private:
  std::vector<int64_t> counts_;
  double events_;
  std::vector<int32_t> order_;
};

}  // namespace reel::internal
