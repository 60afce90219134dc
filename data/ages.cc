#include "reel/data/ages.h"

#include <algorithm>
#include <cmath>
#include <numeric>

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

std::vector<float> LogPopularity(const Split& split, double half_life) {
  const Ages ages(split, half_life);
  std::vector<double> counts(split.log().items().size());
  std::vector<int32_t> items;
  for (int32_t user = 0; user < split.log().users().size(); ++user) {
    const History history = split.Training(user);
    for (int64_t place = 0; place < history.size();) {
      const float weight = ages.WeightAt(history.TimeOf(place));
      place = split.pace().Read(history, place, items);
      for (const int32_t item : items) counts[item] += weight;
    }
  }
  const auto mean = [&] {
    return std::accumulate(counts.begin(), counts.end(), 0.0) / static_cast<double>(counts.size());
  };
  std::ranges::transform(counts, counts.begin(),
                         [usual = mean()](double count) { return std::log(count + usual); });
  std::vector<float> centred(counts.size());
  std::ranges::transform(counts, centred.begin(), [usual = mean()](double value) {
    return static_cast<float>(value - usual);
  });
  return centred;
}

}  // namespace reel
