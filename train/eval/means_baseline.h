#pragma once

#include <cstdint>
#include <vector>

#include "reel/train/eval/label_evaluator.h"
#include "reel/train/eval/logistic.h"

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
  // For each candidate.
  std::vector<LogisticCase> CasesOf(const LabelEvaluator& part) const;
  // The log odds of a smoothed share, less those of the overall rate.
  double Lean(double hits, int64_t events) const;

  Labels labels_;
  int64_t label_;
  double rate_;
  std::vector<double> item_leans_;
  LogisticWeights weights_ = {};
};

}  // namespace reel::internal
