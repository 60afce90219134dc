#pragma once

#include <vector>

#include "reel/data/label_means.h"
#include "reel/models/recommender.h"
#include "reel/train/eval/label_evaluator.h"
#include "reel/train/eval/logistic.h"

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
  // Each has a value for every label: of each candidate, of each item and of each user.
  struct Ingredients {
    // Those of the head alone.
    std::vector<float> chances;
    std::vector<float> item_leans;
    std::vector<float> user_leans;
  };

  // For each candidate.
  std::vector<LogisticCase> CasesOf(const Ingredients& all, int64_t label) const;

  LabelMeans means_;
  LabelEvaluator evaluator_;
  bool calibrates_;
};

}  // namespace reel::internal
