#pragma once

#include <optional>

#include "reel/models/loss_module.h"
#include "reel/models/recommender.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/top_targets/top_targets.h"

namespace reel {

// The recommender's losses. Its parameters are the model's, and those of a head that only training
// needs.
class Objective : public LossModule {
 public:
  // `model` must outlive this. Seen items are excluded only if `config` says true, not auto.
  Objective(Recommender& model, const LossConfig& config);

  // Gives "next_item", and as the config asks "token_order" and "smoothing". Where the token-order
  // loss shares the next item's scores, one pass computes both, and the first is their sum.
  Losses operator()(const Batch& batch, const Tensor& listed_rows) const override;

 private:
  class Targets;

  void Declare(Members& members) override;

  Recommender& model_;
  LossConfig config_;
  TopTargetEncoder next_item_;
  TopTargetEncoder token_order_;
  std::optional<Linear> top_head_;
};

}  // namespace reel
