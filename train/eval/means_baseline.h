#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "reel/train/eval/label_evaluator.h"

namespace reel::internal {

// The baseline for one label: a logistic regression on how often the item has had it in training,
// and how often the user has so far.
class MeansBaseline {
 public:
  // `rate` is the label's in training. The regression is fitted on `validation`.
  MeansBaseline(const Split& split, Labels labels, int64_t label, double rate,
                const LabelEvaluator& validation);

  LabelFigures Score(const LabelEvaluator& part) const;

 private:
  // 1, and the log odds of the item and of the user.
  using Inputs = std::array<double, 3>;

  // For each candidate.
  std::vector<Inputs> InputsOf(const LabelEvaluator& part) const;
  double LogOdds(double hits, double events) const;
  double ChanceOf(const Inputs& inputs) const;
  void Fit(const LabelEvaluator& validation);

  Labels labels_;
  int64_t label_;
  double rate_;
  std::vector<double> item_odds_;
  Inputs weights_ = {};
};

}  // namespace reel::internal
