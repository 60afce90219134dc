#include "reel/data/label_means.h"

#include <algorithm>
#include <cmath>

namespace reel {

double LogOdds(double chance) {
  constexpr double kMargin = 1e-7;
  const double inside = std::clamp(chance, kMargin, 1 - kMargin);
  return std::log(inside / (1 - inside));
}

double Lean(double hits, double events, double rate) {
  constexpr double kSmoothing = 5;
  return LogOdds((hits + kSmoothing * rate) / (events + kSmoothing)) - LogOdds(rate);
}

LabelMeans::LabelMeans(const Split& split, const Labels& labels) : rates(labels.size()) {
  const int64_t count = labels.size();
  if (count == 0) return;
  std::vector<double> hits(split.log().items().size() * count);
  double events = 0;
  for (int32_t user = 0; user < split.log().users().size(); ++user) {
    const History history = split.Training(user);
    events += static_cast<double>(history.size());
    for (int64_t event = 0; event < history.size(); ++event) {
      for (int64_t label = 0; label < count; ++label) {
        if (!labels.Has(history, event, label)) continue;
        ++rates[label];
        if (history.items[event] >= 0) ++hits[history.items[event] * count + label];
      }
    }
  }
  for (double& rate : rates) rate /= std::max(events, 1.0);
  for (const int64_t of_item : split.TrainingCounts()) {
    for (const double rate : rates)
      item_leans.push_back(
          static_cast<float>(Lean(hits[item_leans.size()], static_cast<double>(of_item), rate)));
  }
}

}  // namespace reel
