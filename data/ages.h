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

}  // namespace reel
