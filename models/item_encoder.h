#pragma once

#include <cstdint>
#include <span>

#include <absl/status/statusor.h>

#include "reel/autograd/module.h"
#include "reel/data/item_priors.h"
#include "reel/models/config.h"
#include "reel/ops/embedding/embedding.h"

namespace reel {

// The only way from an item to its vector, be it as a model's input or as what it scores.
class ItemEncoder : public Module {
 public:
  // What a model calls it among its members.
  static constexpr const char* kName = "items";

  ItemEncoder(const ModelConfig& config, int64_t items);

  int64_t size() const { return table_.rows(); }

  // [ids, dim], for i32 `ids`. A negative one gives zeros.
  Tensor Inputs(const Tensor& ids) const;
  // [visits, dim]: the sum of each visit's items over the root of their number.
  Tensor Inputs(const Jagged& visits) const;
  // [size, dim]. Recommender says what they are.
  Tensor Outputs() const;
  // The same in the context's precision, without a gradient or a whole copy in f32 on the way.
  Tensor RoundedOutputs() const;

  // With `model.prior`: f32 [size, kItemPriors]. It is set, and never trained.
  const Tensor& priors() const { return priors_; }
  // Those of some i32 `ids`, or else undefined.
  Tensor PriorsOf(const Tensor& ids) const;

  // The parameter that has a row for each item, for an optimizer that updates few of them.
  const Tensor& table() const { return table_; }
  // An encoder of only the items `ids`, which have `rows` of that table. Its ids then count those.
  ItemEncoder Over(const Tensor& ids, const Tensor& rows) const;

  // Makes this an encoder of `items` items, whose values the model's `weights` are yet to set.
  // Where it can do so unnoticed it takes their table itself, and then returns true.
  bool MakeRoomFor(const TensorMap& weights, int64_t items);
  // The `weights` of a model of `items` other items, rearranged for this one's. `earlier` has each
  // item's index among those, or -1 for one that keeps its present values.
  absl::StatusOr<TensorMap> Rearranged(TensorMap weights, int64_t items,
                                       std::span<const int32_t> earlier) const;

 private:
  // Outputs, of some rows of the table and of the priors.
  Tensor OutputsOf(const Tensor& rows, const Tensor& priors) const;
  void Declare(Members& members) override;

  double input_scale_;
  bool normalises_;
  // What a prior adds to each element of a vector.
  double prior_scale_;
  Tensor table_;
  Tensor priors_;
};

// Each row with a mean of 0 and a mean square of 1, so that a constant can be added to it apart.
Tensor Standardized(const Tensor& x);

}  // namespace reel
