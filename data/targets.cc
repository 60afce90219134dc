#include "reel/data/targets.h"

#include <algorithm>

namespace reel {

TargetWeights::TargetWeights(const Log& log, const TargetTypes& types) {
  if (types.empty()) return;
  const EventFeatures* features = log.arrays().features.get();
  std::vector<float> weights(features != nullptr ? features->details.size() : 1);
  for (const auto& [type, weight] : features != nullptr ? types : TargetTypes()) {
    const FeatureColumn column(features->type, FeatureKind::kCategory);
    std::vector<Term> wanted;
    column.Parse(type, wanted).IgnoreError();  // any text is a category
    for (size_t details = 1; details < weights.size(); ++details) {
      if (std::ranges::equal(column.In(features->details[details]), wanted))
        weights[details] = static_cast<float>(weight);
    }
  }
  weights_ = SharedArray<float>::Of(std::move(weights));
}

float TargetWeights::Most(const History& history, int64_t begin, int64_t end) const {
  float most = 0;
  for (int64_t event = begin; event < end; ++event) most = std::max(most, Of(history, event));
  return most;
}

int64_t TargetWeights::After(Pace pace, const History& history, int64_t place,
                             int64_t steps) const {
  if (uniform()) return pace.After(history, place, steps);
  for (; steps > 0 && place < history.size(); --steps)
    place = pace.After(history, Next(pace, history, place));
  return place;
}

int64_t TargetWeights::Before(Pace pace, const History& history, int64_t place,
                              int64_t steps) const {
  if (uniform()) return pace.Before(history, place, steps);
  while (steps > 0 && place > 0) {
    const int64_t end = std::exchange(place, pace.Before(history, place));
    steps -= Most(history, place, end) > 0 ? 1 : 0;
  }
  return place;
}

int64_t TargetWeights::Next(Pace pace, const History& history, int64_t place) const {
  while (!uniform() && place < history.size()) {
    const int64_t end = pace.After(history, place);
    if (Most(history, place, end) > 0) break;
    place = end;
  }
  return place;
}

}  // namespace reel
