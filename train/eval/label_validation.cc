#include "reel/train/eval/label_validation.h"

#include <functional>

#include "reel/models/label_scorer.h"
#include "reel/train/eval/logistic.h"

namespace reel::internal {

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
  const auto predict = std::bind_front(PredictLabels, std::cref(model), std::cref(items));
  model.head().Calibrate(std::vector<Calibration>(means_.rates.size()));
  if (calibrates_) model.head().Calibrate(Fit(model, items, evaluator_.Predict(predict)));
  return evaluator_.Score(predict);
}

// `chances` are those of the head alone.
std::vector<Calibration> LabelValidation::Fit(const Recommender& model, const ItemEncoder& items,
                                              std::span<const float> chances) const {
  // With few candidates, the head and the means count half each.
  constexpr double kUsualWeight = 0.5;
  constexpr double kDeviation = 0.4;
  const int64_t labels = std::ssize(means_.rates);
  const std::span histories = evaluator_.events().histories;
  std::vector<Calibration> calibration(labels);
  const std::vector<float> item_leans = items.leans().ToVector<float>();
  const std::vector<float> user_leans = model.head().UserLeans(histories);

  for (int64_t label = 0; label < labels; ++label) {
    const double base = LogOdds(means_.rates[label]);
    std::vector<LogisticCase> cases;
    for (int64_t user = 0; user < std::ssize(histories); ++user) {
      for (const int32_t item : evaluator_.CandidatesOf(user)) {
        const int64_t candidate = std::ssize(cases);
        const LogisticWeights inputs = {1, LogOdds(chances[candidate * labels + label]) - base,
                                        item_leans[item * labels + label],
                                        user_leans[user * labels + label]};
        cases.push_back({base + kUsualWeight * (inputs[1] + inputs[2] + inputs[3]), inputs,
                         evaluator_.Happened(candidate, label)});
      }
    }
    const LogisticWeights fitted = FitLogistic(cases, kDeviation);
    const auto weight = [&](int input) { return static_cast<float>(kUsualWeight + fitted[input]); };
    calibration[label] = {.shift = static_cast<float>(fitted[0] + (1 - weight(1)) * base),
                          .of_logit = weight(1),
                          .of_item = weight(2),
                          .of_user = weight(3)};
  }
  return calibration;
}

}  // namespace reel::internal
