#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reel/models/loss_module.h"
#include "reel/models/loss_term.h"
#include "reel/models/recommender.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/top_targets/top_targets.h"

namespace reel {

// The recommender's losses. Its parameters are the model's, and those that only training
// needs: of a head for the token-order loss, and of other terms.
class Objective : public LossModule {
 public:
  // `model` must outlive this. Seen items are excluded only if `config` says true, not auto.
  // With `recomputes`, the backward pass runs each branch again instead of keeping its activations.
  Objective(Recommender& model, const LossConfig& config,
            const LossFactories& factories = BuiltInLosses(), bool recomputes = false);

  // Gives "next_item", and as the config asks "token_order" and "smoothing". Where one pass
  // computes the first two, the first is their sum. That is so if they share their scores, and for
  // a full softmax without lists.
  // A model with labels has "labels" next. The config's other terms follow, and then what the
  // branches have added.
  Losses operator()(const Batch& batch, const Tensor& listed_rows) const override;

 private:
  class Targets;

  struct NamedTerm {
    std::string name;
    std::unique_ptr<LossTerm> term;
  };

  void AddNextItem(const Targets& targets, const Prediction& prediction, Losses& losses) const;
  void Declare(Members& members) override;

  Recommender& model_;
  LossConfig config_;
  TopTargetEncoder next_item_;
  TopTargetEncoder token_order_;
  std::optional<Linear> top_head_;
  std::vector<NamedTerm> terms_;
  bool recomputes_;
};

}  // namespace reel
