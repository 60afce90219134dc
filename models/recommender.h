#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "reel/data/event_packer.h"
#include "reel/data/slate.h"
#include "reel/models/branch.h"
#include "reel/models/config.h"
#include "reel/models/item_encoder.h"
#include "reel/models/rank_head.h"
#include "reel/models/repeat_term.h"
#include "reel/ops/dropout/dropout.h"
#include "reel/ops/norm/norm.h"
#include "reel/ops/position/position.h"

namespace reel {

// A causal next-item model over item indices. The score of item j after row i is
//
//   score_scale() * Queries(Encode(events))[i] · items().Outputs()[j]
//
// plus RepeatShifts if the user has had it. With cosine scores both vectors have unit length. With
// a prior both are Standardized instead, and then 1 is added to each element of the query, and a
// multiple of the prior to each of the item's. Their product is the cosine plus the prior.
class Recommender : public Module {
 public:
  Recommender(const ModelConfig& config, int64_t items,
              const BranchFactories& factories = BuiltInBranches(), FeatureSpaces spaces = {});

  // The state after each event or visit, [rows, dim].
  Jagged Encode(const Events& events) const { return Encode(events, items_); }
  // The same with `items` in place of items(), as ItemEncoder::Over gives. If it `recomputes`, each
  // branch goes through Recompute.
  Jagged Encode(const Events& events, const ItemEncoder& items, bool recomputes = false) const;

  struct Ranked {
    // What Encode gives.
    Jagged states;
    // f32 [candidates, labels].
    Tensor logits;
  };
  // For a model with labels: one pass over the events and their candidates.
  Ranked Rank(const Events& events, const Slate& slate, const ItemEncoder& items,
              bool recomputes = false) const;
  // Its logits for candidates that are the provisional sequences of `places`, provided that all
  // branches take candidates.
  Tensor LogitsAfter(const std::vector<BranchCache>& caches, StreamPlaces places) const;
  bool AllTakeCandidates() const;

  // A cache for each branch, with room for `slots` streams. None unless all are incremental.
  std::optional<std::vector<BranchCache>> NewCaches(int64_t slots) const;
  // Encode, for `places.events`, which follow those in the caches.
  Jagged Continue(const std::vector<BranchCache>& caches, StreamPlaces places) const;

  Tensor Queries(const Tensor& states) const;
  double score_scale() const;
  // For a model with repeats: [entries, 1], given a list of `ids` among `items` for each query.
  Tensor RepeatShifts(const Tensor& queries, const Jagged& ids, const Tensor& facts,
                      const ItemEncoder& items) const;

  // Makes the `weights` of a model of other spaces fit this one's; see FeatureEncoder::Inherit.
  absl::Status InheritFeatures(const FeatureSpaces& earlier, TensorMap& weights) const;

  // A packer of the Events that it reads.
  EventPacker NewPacker(size_t sequences = 0) const {
    return EventPacker(uses_times(), config_.pace(), &spaces_, sequences);
  }

  SlatePacker NewSlatePacker() const {
    return SlatePacker(config_.time_anchor == TimeAnchor::kRequest);
  }

  const ModelConfig& config() const { return config_; }
  const ItemEncoder& items() const { return items_; }
  ItemEncoder& items() { return items_; }
  const FeatureSpaces& spaces() const { return spaces_; }
  bool has_labels() const { return head_.has_value(); }
  // Throws unless it has labels.
  const RankHead& head() const;
  bool uses_times() const { return config_.time_anchor.has_value(); }

 private:
  struct NamedBranch {
    std::string name;
    std::unique_ptr<Branch> branch;
  };
  using Positions = std::variant<PositionEmbedding, TimestampPositionEmbedding>;

  static Positions MakePositions(const ModelConfig& config);
  // `events` without what the model is not shown, such as times if it has no anchor.
  Events Shown(Events events) const;
  Jagged Embed(const Events& events, const ItemEncoder& items) const;
  // A candidate has its item and its user, and no position. `users` has a row for each sequence.
  Tensor EmbedCandidates(const Jagged& candidates, const Features& users,
                         const ItemEncoder& items) const;
  // `inputs` plus what the features of the events and of their users add.
  Tensor InContext(const Tensor& inputs, const Events& events) const;
  Jagged Finish(const Jagged& x) const { return norm_ ? (*norm_)(x) : x; }
  void Declare(Members& members) override;

  ModelConfig config_;
  FeatureSpaces spaces_;
  ItemEncoder items_;
  Positions positions_;
  Dropout dropout_;
  std::vector<NamedBranch> branches_;
  std::optional<AffineLayerNorm> norm_;
  std::optional<RepeatTerm> repeats_;
  FeatureEncoder events_;
  FeatureEncoder users_;
  std::optional<RankHead> head_;
};

}  // namespace reel
