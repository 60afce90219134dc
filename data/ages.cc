#include "reel/data/ages.h"

#include <algorithm>
#include <cmath>

namespace reel {

Ages::Ages(const Split& split, double half_life) : half_life_(half_life) {
  constexpr int64_t kSamples = 4096;
  if (half_life <= 0 || !split.log().has_times()) return;
  const int64_t stride = split.log().events() / kSamples + 1;
  int64_t next = 0;
  for (int32_t user = 0; user < split.log().users().size(); ++user) {
    const History history = split.Training(user);
    for (; next < history.size(); next += stride) times_.push_back(history.times[next]);
    next -= history.size();
  }
  std::ranges::sort(times_);
}

float Ages::WeightAt(int64_t time) const {
  if (uniform()) return 1;
  const auto later = static_cast<double>(times_.end() - std::ranges::upper_bound(times_, time));
  return static_cast<float>(std::exp2(-later / static_cast<double>(times_.size()) / half_life_));
}

}  // namespace reel
