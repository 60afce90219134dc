#pragma once

#include <concepts>
#include <map>
#include <string>

#include <absl/status/status.h>

#include "reel/data/batch.h"
#include "reel/models/factory.h"
#include "reel/models/item_encoder.h"

namespace reel {

// What the model makes of a training batch. Row i scores item j as
//
//   score_scale * queries[i] · vectors[j]
struct Prediction {
  const Batch& batch;
  // [rows, dim]: the state after each event or visit, and the query that it gives.
  Jagged states;
  Tensor queries;
  // [items, dim]. Under a sampled softmax these are only the items that the batch names, among them
  // `batch.negatives`, and all ids here count those.
  Tensor vectors;
  double score_scale = 1;
  // i32 [rows]: the item that follows each row, or one of the next visit's. A spare row has -1.
  Tensor next_items;
};

// A term of the training loss, which `loss.terms` can name. Its parameters are trained and kept in
// checkpoints, but are no part of the model that is served.
class LossTerm : public Module {
 public:
  // A loss for each row. Reel averages those over the step, with the rows' weights and without the
  // spare ones. A scalar is taken as the mean over its batch.
  virtual Tensor operator()(const Prediction& prediction) const = 0;
};

using LossFactory = Factory<LossTerm>;
using LossFactories = std::map<std::string, LossFactory>;

// As BranchOf. The keys of its Config are `loss.NAME.KEY`.
template <std::derived_from<LossTerm> Class>
LossFactory LossOf() {
  LossFactory factory;
  factory.SetClass<Class>();
  return factory;
}

// "per_event". The term "next_item" needs no factory.
LossFactories BuiltInLosses();

// As CheckBranches and SettleBranches.
absl::Status CheckLosses(const LossConfig& config, const LossFactories& factories);
absl::Status SettleLosses(LossConfig& config, const LossFactories& factories);

}  // namespace reel
