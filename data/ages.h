#pragma once

#include <cstdint>
#include <vector>

#include "reel/data/split.h"

namespace reel {

// Weighs a moment by its age, which is the share of a split's training events that come later. So a
// stray date or a pause in the log changes nothing.
class Ages {
 public:
  // A weight halves with each `half_life` of age. With 0, or without times, all are 1.
  Ages(const Split& split, double half_life);

  bool uniform() const { return times_.empty(); }
  float WeightAt(int64_t time) const;

 private:
  // An even sample of the training events' times, ascending.
  std::vector<int64_t> times_;
  double half_life_;
};

// The log of how often each item occurs among the training events, with those weights and less the
// mean. Each count is first raised by the mean count, so that a rare item is not ruled out.
std::vector<float> LogPopularity(const Split& split, double half_life);

}  // namespace reel
