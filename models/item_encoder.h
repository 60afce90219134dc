#pragma once

#include <cstdint>
#include <span>

#include <absl/status/statusor.h>

#include "reel/autograd/module.h"
#include "reel/data/feature_table.h"
#include "reel/data/item_priors.h"
#include "reel/models/config.h"
#include "reel/models/feature_encoder.h"
#include "reel/ops/embedding/embedding.h"

namespace reel {

// The only way from an item to its vector, be it as a model's input or as what it scores. That is
// the row of its id, or in a model with features of items
//
//   chance * row + sqrt(1 - chance) * features
//
// where the chance rises from 0 towards 1 with the item's training events. A training step takes
// the whole row with that chance, and otherwise none of it. So the features learn to stand alone,
// as they must for a new item.
class ItemEncoder : public Module {
 public:
  // What a model calls it among its members.
  static constexpr const char* kName = "items";

  // With features, SetFeatures must come before any other use.
  ItemEncoder(const ModelConfig& config, int64_t items, const FeatureSpace& space = {});

  // Sets the chances, which are among its weights, from each item's number of training events.
  void SetCounts(std::span<const int64_t> counts);
  // `table` has a row for each item. Call it again whenever the chances have changed.
  void SetFeatures(const FeatureTable& table);
  const FeatureEncoder& features() const { return features_; }

  int64_t size() const { return table_.rows(); }

  // [ids, dim], for i32 `ids`. A negative one gives zeros.
  Tensor Inputs(const Tensor& ids) const;
  // [visits, dim]: the sum of each visit's items over the root of their number.
  Tensor Inputs(const Jagged& visits) const;
  // [size, dim]. Recommender says what they are.
  Tensor Outputs() const;
  // The same in the context's precision, without a gradient or a whole copy in f32 on the way.
  Tensor RoundedOutputs() const;
  // The same for comparing items with each other: without any prior, less what all have in common,
  // and with these `lengths`.
  Tensor Directions(std::span<const float> lengths) const;

  // With `model.prior`: f32 [size, kItemPriors]. It is set, and never trained.
  const Tensor& priors() const { return priors_; }
  // Those of some i32 `ids`, or else undefined.
  Tensor PriorsOf(const Tensor& ids) const;

  // With labels: f32 [size, labels], as in LabelMeans. It too is set, and never trained.
  const Tensor& leans() const { return leans_; }

  // The parameter that has a row for each item, for an optimizer that updates few of them.
  const Tensor& table() const { return table_; }
  // An encoder of only the items `ids`, which have `rows` of that table. Its ids then count those.
  ItemEncoder Over(const Tensor& ids, const Tensor& rows) const;

  // An encoder without features, whose table has the whole vectors. Inputs and Outputs then share
  // that work, and the ids that it has left out.
  ItemEncoder Summed() const;

  // The same for every item of `table`, outside training. This one's items are `trained`, and the
  // others are new.
  ItemEncoder Catalogue(const Vocabulary& trained, const FeatureTable& table) const;

  // Makes this an encoder of `items` items, whose values the model's `weights` are yet to set.
  // Where it can do so unnoticed it takes their table itself, and then returns true.
  bool MakeRoomFor(const TensorMap& weights, int64_t items);
  // The `weights` of a model of `items` other items, rearranged for this one's. `earlier` has each
  // item's index among those, or -1 for one that keeps its present values.
  absl::StatusOr<TensorMap> Rearranged(TensorMap weights, int64_t items,
                                       std::span<const int32_t> earlier) const;

 private:
  // Outputs from `begin` up to `end`, of an encoder without features.
  Tensor OutputsOf(int64_t begin, int64_t end) const;
  // One without features, whose table is `vectors`.
  ItemEncoder Plain(const Tensor& vectors) const;
  // The rows of `table` from `first` on, weighted for items with these chances.
  Features Pack(const FeatureTable& table, int64_t first, const Tensor& chances) const;
  void Declare(Members& members) override;

  double input_scale_;
  bool normalises_;
  // What a prior adds to each element of a vector.
  double prior_scale_;
  double id_events_;
  double new_item_scale_;
  Tensor table_;
  Tensor priors_;
  Tensor leans_;
  FeatureEncoder features_;
  // Of each item: its features, and f32 [size, 1], the chance that a step keeps its row.
  Features described_;
  Tensor chances_;
  // In a catalogue with new items: f32 [size, 1], by which the outputs are multiplied.
  Tensor scales_;
};

// Each row with a mean of 0 and a mean square of 1, so that a constant can be added to it apart.
Tensor Standardized(const Tensor& x);

}  // namespace reel
