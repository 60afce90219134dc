#include "reel/train/eval/label_validation.h"

#include <functional>

#include "reel/models/label_scorer.h"

namespace reel::internal {
namespace {

// The regression fits how far each weight is from the usual one. So with few candidates, the head
// and the means count half each.
constexpr double kUsualWeight = 0.5;
constexpr double kDeviation = 0.4;

// `base` is the log odds of the label in training.
Calibration CalibrationOf(const LogisticWeights& fitted, double base) {
  const auto weight = [&](int input) { return static_cast<float>(kUsualWeight + fitted[input]); };
  return {.shift = static_cast<float>(fitted[0] + (1 - weight(1)) * base),
          .of_logit = weight(1),
          .of_item = weight(2),
          .of_user = weight(3)};
}

}  // namespace

LabelValidation::LabelValidation(const Split& training, const Split& split,
                                 const HeldOutEvents& events, const Labels& labels,
                                 const Ranks& ranks)
    : means_(training, labels),
      evaluator_(split.log(), events, labels, ranks),
      // Events that are held out for their type do not have the labels' usual rates.
      calibrates_(split.rules().targets.empty()) {}

void LabelValidation::SetMeans(const Recommender& model) const {
  if (!model.has_labels()) return;
  const Tensor& leans = model.items().leans();
  leans.CopyFrom(Tensor::Of(means_.item_leans).Reshape(leans.shape()));
  model.head().SetRates(means_.rates);
}

std::vector<LabelFigures> LabelValidation::Validate(const Recommender& model,
                                                    const ItemEncoder& items) const {
  if (!model.has_labels()) return {};
  const int64_t labels = std::ssize(means_.rates);
  const auto predict = std::bind_front(PredictLabels, std::cref(model), std::cref(items));
  std::vector<Calibration> calibration(labels);
  model.head().Calibrate(calibration);
  if (!calibrates_) return evaluator_.Score(predict);

  const Ingredients all = {.chances = evaluator_.Predict(predict),
                           .item_leans = items.leans().ToVector<float>(),
                           .user_leans = model.head().UserLeans(evaluator_.events().histories)};
  std::vector<LabelFigures> figures(labels);
  for (int64_t label = 0; label < labels; ++label) {
    const std::vector<LogisticCase> cases = CasesOf(all, label);
    const LogisticWeights fitted = FitLogistic(cases, kDeviation);
    calibration[label] = CalibrationOf(fitted, LogOdds(means_.rates[label]));
    figures[label] = evaluator_.Judge(label, [&](int64_t candidate) {
      return static_cast<float>(cases[candidate].Chance(fitted));
    });
  }
  model.head().Calibrate(calibration);
  return figures;
}

std::vector<LogisticCase> LabelValidation::CasesOf(const Ingredients& all, int64_t label) const {
  const int64_t labels = std::ssize(means_.rates);
  const double base = LogOdds(means_.rates[label]);
  std::vector<LogisticCase> cases;
  for (int64_t user = 0; user < std::ssize(evaluator_.events().histories); ++user) {
    for (const int32_t item : evaluator_.CandidatesOf(user)) {
      const int64_t candidate = std::ssize(cases);
      const LogisticWeights inputs = {1, LogOdds(all.chances[candidate * labels + label]) - base,
                                      all.item_leans[item * labels + label],
                                      all.user_leans[user * labels + label]};
      cases.push_back({base + kUsualWeight * (inputs[1] + inputs[2] + inputs[3]), inputs,
                       evaluator_.Happened(candidate, label)});
    }
  }
  return cases;
}

}  // namespace reel::internal
