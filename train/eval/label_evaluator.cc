#include "reel/train/eval/label_evaluator.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace reel::internal {
namespace {

// Ranks exchange floats as their bits, which a sum with zeros leaves as they are.
template <typename To, typename From>
std::vector<To> Recast(const std::vector<From>& values) {
  std::vector<To> cast(values.size());
  std::ranges::transform(values, cast.begin(), [](From value) { return std::bit_cast<To>(value); });
  return cast;
}

}  // namespace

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

LabelEvaluator::Predictor LabelEvaluator::PredictorOf(const Model& model) {
  return [&model](std::span<const History> histories, CandidateLists candidates) {
    std::vector<float> chances;
    for (const Scores& scores : model.ScoreEach(histories, candidates))
      chances.insert(chances.end(), scores.values.begin(), scores.values.end());
    return chances;
  };
}

std::vector<float> LabelEvaluator::Predict(const Predictor& predict) const {
  if (labels_ == 0) return {};
  return Recast<float>(ShareOut(
      ranks_, std::ssize(events_.users), [&](int64_t user) { return offsets_[user] * labels_; },
      [&](int64_t first, int64_t end) {
        std::vector<std::span<const int32_t>> lists;
        for (int64_t user = first; user < end; ++user) lists.push_back(CandidatesOf(user));
        return Recast<int32_t>(
            predict(std::span(events_.histories).subspan(first, end - first), lists));
      }));
}

std::vector<LabelFigures> LabelEvaluator::Score(const Predictor& predict) const {
  const std::vector<float> chances = Predict(predict);
  std::vector<LabelFigures> figures(labels_);
  for (int64_t label = 0; label < labels_; ++label)
    figures[label] =
        Judge(label, [&](int64_t candidate) { return chances[candidate * labels_ + label]; });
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
