#include "reel/train/eval/label_evaluator.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace reel::internal {

std::vector<double> TrainingRates(const Split& split, const Labels& labels) {
  std::vector<double> rates(labels.size());
  double events = 0;
  for (int32_t user = 0; user < split.log().users().size() && !rates.empty(); ++user) {
    const History history = split.Training(user);
    events += static_cast<double>(history.size());
    for (int64_t event = 0; event < history.size(); ++event) {
      for (int64_t label = 0; label < labels.size(); ++label)
        rates[label] += labels.Has(history, event, label) ? 1 : 0;
    }
  }
  for (double& rate : rates) rate /= std::max(events, 1.0);
  return rates;
}

LabelEvaluator::LabelEvaluator(const Log& log, const HeldOutEvents& events, const Labels& labels,
                               Ranks ranks)
    : events_(events), labels_(labels.size()), ranks_(std::move(ranks)) {
  for (size_t user = 0; user < events.users.size() && labels_ > 0; ++user) {
    const History whole = log.history(events.users[user]);
    for (int64_t event = events.histories[user].size(); event < events.ends[user]; ++event) {
      if (whole.items[event] < 0) continue;
      items_.push_back(whole.items[event]);
      for (int64_t label = 0; label < labels_; ++label)
        happened_.push_back(labels.Has(whole, event, label));
    }
    offsets_.push_back(std::ssize(items_));
  }
}

std::vector<LabelFigures> LabelEvaluator::Score(const Predictor& predict) const {
  if (labels_ == 0) return {};
  const std::vector<int32_t> bits = ShareOut(
      ranks_, std::ssize(events_.users), [&](int64_t user) { return offsets_[user] * labels_; },
      [&](int64_t first, int64_t end) {
        std::vector<std::span<const int32_t>> lists;
        for (int64_t user = first; user < end; ++user) lists.push_back(CandidatesOf(user));
        const std::vector<float> chances =
            predict(std::span(events_.histories).subspan(first, end - first), lists);
        std::vector<int32_t> own(chances.size());
        std::ranges::transform(chances, own.begin(),
                               [](float chance) { return std::bit_cast<int32_t>(chance); });
        return own;
      });
  std::vector<LabelFigures> figures(labels_);
  for (int64_t label = 0; label < labels_; ++label) {
    figures[label] = Judge(label, [&](int64_t candidate) {
      return std::bit_cast<float>(bits[candidate * labels_ + label]);
    });
  }
  return figures;
}

LabelFigures LabelEvaluator::Judge(int64_t label,
                                   const std::function<float(int64_t)>& chance) const {
  std::vector<Forecast> forecasts;
  forecasts.reserve(candidates());
  for (int32_t user = 0; user + 1 < std::ssize(offsets_); ++user) {
    for (int64_t candidate = offsets_[user]; candidate < offsets_[user + 1]; ++candidate)
      forecasts.push_back({user, chance(candidate), Happened(candidate, label)});
  }
  return FiguresOf(std::move(forecasts));
}

}  // namespace reel::internal
