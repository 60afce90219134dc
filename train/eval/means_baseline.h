#pragma once

#include <cstdint>
#include <vector>

#include "reel/data/label_means.h"
#include "reel/train/eval/label_evaluator.h"
#include "reel/train/eval/logistic.h"

namespace reel::internal {

// The baseline for one label: a logistic regression on how often the item has had it in training,
// and how often the user has so far.
class MeansBaseline {
 public:
  // The regression is fitted on `validation`. `means` must outlive this.
  MeansBaseline(const LabelMeans& means, Labels labels, int64_t label,
                const LabelEvaluator& validation);

  LabelFigures Score(const LabelEvaluator& part) const;

 private:
  // For each candidate.
  std::vector<LogisticCase> CasesOf(const LabelEvaluator& part) const;

  const LabelMeans& means_;
  Labels labels_;
  int64_t label_;
  LogisticWeights weights_;
};

}  // namespace reel::internal
