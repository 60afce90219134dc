#pragma once

#include <memory>
#include <vector>

#include "reel/serve/internal/context_pool.h"
#include "reel/serve/internal/scoring.h"
#include "reel/serve/model.h"

namespace reel::internal {

// A loaded model, as its handles and its stream pools share it. Once it is loaded, only its
// contexts change.
class Engine {
 public:
  // Call Load before anything else.
  Engine(StoredModel& stored, const ModelOptions& options);
  absl::Status Load(const TensorMap& weights, bool exclude_seen);

  ContextPool& contexts() const { return contexts_; }
  const Recommender& recommender() const { return recommender_; }
  const Vocabulary& items() const { return items_; }
  bool excludes_seen() const { return scorer_->excludes_seen(); }

  // These two borrow a context, so the caller must not hold one.
  std::vector<Recommendation> Recommend(const Audience& audience, int64_t k,
                                        const Shortlist& among) const;
  std::vector<int32_t> Rank(std::span<const History> histories,
                            std::span<const int32_t> targets) const;

 private:
  mutable ContextPool contexts_;
  Recommender recommender_;
  std::unique_ptr<const Scorer> scorer_;
  Vocabulary items_;
  // Every item with its share of the events, commonest first.
  std::vector<ScoredIndex> popular_;
};

}  // namespace reel::internal
