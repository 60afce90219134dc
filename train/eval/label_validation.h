#pragma once

#include <vector>

#include "reel/data/label_means.h"
#include "reel/models/recommender.h"
#include "reel/train/eval/label_evaluator.h"

namespace reel::internal {

// What a ranking head gets from outside its gradients: the labels' means in training, and its
// calibration. Without labels it does nothing.
class LabelValidation {
 public:
  // `training` has the model's own items, and `split` the whole catalogue. `events`, which are the
  // latter's, must outlive this.
  LabelValidation(const Split& training, const Split& split, const HeldOutEvents& events,
                  const Labels& labels, const Ranks& ranks);

  void SetMeans(const Recommender& model) const;
  // Calibrates the head, and then scores it. `items` stands for the model's own.
  std::vector<LabelFigures> Validate(const Recommender& model, const ItemEncoder& items) const;

 private:
  std::vector<Calibration> Fit(const Recommender& model, const ItemEncoder& items,
                               std::span<const float> chances) const;

  LabelMeans means_;
  LabelEvaluator evaluator_;
  bool calibrates_;
};

}  // namespace reel::internal
