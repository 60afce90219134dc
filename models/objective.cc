#include "reel/models/objective.h"

#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/loss/loss.h"

namespace reel {

Objective::Objective(Recommender& model, const LossConfig& config)
    : model_(model),
      config_(config),
      next_item_({.vocab = model.items(), .window = 1}),
      token_order_({.vocab = model.items(), .window = config.top_window}) {
  if (config.top_weight > 0 && !config.top_shares_head) {
    top_head_.emplace(LinearOptions{.in = model.config().dim, .out = model.config().dim});
  }
}

Tensor Objective::operator()(const Jagged& items, const EventTimes& times, const Jagged& future,
                             const Tensor& row_weights, const ItemSample& sample) const {
  const Tensor& rows = sample.table.defined() ? sample.table : model_.item_table();
  const Tensor states = model_.EncodeFrom(rows, items, times).values();
  const Tensor table = model_.Queries(rows);
  const LinearSoftmaxLossOptions options = {
      .scale = model_.score_scale(),
      .excluded = config_.exclude_seen == Toggle::kOn ? items : Jagged(),
      .candidates = sample.negatives};
  const auto loss = [&](const Tensor& head, const SparseTargets& targets) {
    return LinearSoftmaxLoss(model_.Queries(head), table, targets, row_weights, options);
  };

  const SparseTargets next = next_item_(items.segments(), future);
  if (config_.top_weight == 0) return loss(states, next);
  const SparseTargets order = token_order_(items.segments(), future);
  if (!top_head_) return loss(states, MixTargets(next, order, config_.top_weight));
  // Two statements, because the order of the operands of + would vary with the compiler.
  const Tensor next_loss = loss(states, next);
  return next_loss + Scale(loss((*top_head_)(Lazy(states)), order), config_.top_weight);
}

void Objective::Declare(Members& members) {
  members.Add("model", model_);
  if (top_head_) members.Add("top_head", *top_head_);
}

}  // namespace reel
