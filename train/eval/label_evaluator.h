#pragma once

#include <functional>
#include <span>
#include <vector>

#include "reel/data/labels.h"
#include "reel/serve/model.h"
#include "reel/train/eval/evaluator.h"
#include "reel/train/eval/label_metrics.h"

namespace reel::internal {

// Scores the probabilities of labels on the users of an Evaluator. Each of their held-out events is
// a candidate, alone after all that came before the first, unless its item is unknown.
class LabelEvaluator {
 public:
  // Gives the chance of each label, for each candidate of each user in turn.
  using Predictor = std::function<std::vector<float>(std::span<const History>, CandidateLists)>;

  // `events` must outlive this.
  LabelEvaluator(const Log& log, const HeldOutEvents& events, const Labels& labels, Ranks ranks);

  // That of a served model, which must outlive it.
  static Predictor PredictorOf(const Model& model);

  const HeldOutEvents& events() const { return events_; }
  std::span<const int32_t> CandidatesOf(int64_t user) const {
    return std::span(items_).subspan(offsets_[user], offsets_[user + 1] - offsets_[user]);
  }
  int64_t candidates() const { return offsets_.back(); }
  bool Happened(int64_t candidate, int64_t label) const {
    return happened_[candidate * labels_ + label];
  }

  // Each rank predicts for its share of the users, and gets the chances of all.
  std::vector<float> Predict(const Predictor& predict) const;
  std::vector<LabelFigures> Score(const Predictor& predict) const;
  // Of one label, given its chance for every candidate.
  LabelFigures Judge(int64_t label, const std::function<float(int64_t candidate)>& chance) const;

 private:
  const HeldOutEvents& events_;
  int64_t labels_;
  Ranks ranks_;
  std::vector<int64_t> offsets_ = {0};
  std::vector<int32_t> items_;
  std::vector<bool> happened_;
};

}  // namespace reel::internal
