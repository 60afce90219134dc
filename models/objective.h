#pragma once

#include <optional>

#include "reel/models/recommender.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/top_targets/top_targets.h"

namespace reel {

// The items of a step with a sampled softmax.
struct ItemSample {
  // Some rows of the model's item table. All ids of the step count these.
  Tensor table;
  Candidates negatives;
};

// What training minimises: next-item cross-entropy, plus the weighted token-order loss. Its
// parameters are the model's, and those of a head that only training needs.
class Objective : public Module {
 public:
  // `model` must outlive this. Seen items are excluded only if `config` says true, not auto.
  Objective(Recommender& model, const LossConfig& config);

  // `future` holds each sequence of `items` from its second event on, and up to window() - 1 events
  // more. The result is the sum of the rows' losses, weighted by `row_weights`. With a `sample`
  // both losses are sampled, and the model's own table is not read.
  Tensor operator()(const Jagged& items, const EventTimes& times, const Jagged& future,
                    const Tensor& row_weights, const ItemSample& sample = {}) const;

 private:
  void Declare(Members& members) override;

  Recommender& model_;
  LossConfig config_;
  TopTargetEncoder next_item_;
  TopTargetEncoder token_order_;
  std::optional<Linear> top_head_;
};

}  // namespace reel
