#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "reel/models/ranker.h"
#include "reel/models/recommender.h"
#include "reel/ops/ranking/table_sketch.h"

namespace reel {

// Of events that are encoded together, and of users that are scored together. The CPU's batches
// stay within its cache; a GPU's are large enough to hide their launches.
inline int64_t MostBatchRows() { return CurrentDevice().is_cuda() ? 65536 : 4096; }

// Ranks the whole catalogue by a Recommender, a batch of users at a time, on the current device.
// The model sees the latest max_len known steps of a history, and its term for repeats all of them.
class Scorer final : public Ranker {
 public:
  struct Options {
    bool exclude_seen = false;
    // Spends a pass over the items, and some memory, to answer a single user sooner on the CPU.
    bool sketch = false;
  };

  // [users, dim]: the queries of the users from `first` up to `end`.
  using Queries = std::function<Tensor(int64_t first, int64_t end)>;

  // `model` must outlive this, and keep its weights. It holds the item vectors in the context's
  // precision, unless the model's table is just that.
  Scorer(const Recommender& model, Options options) : Scorer(model, model.items(), options) {}
  // The same with `items` in place of its own, as ItemEncoder::Catalogue gives.
  Scorer(const Recommender& model, const ItemEncoder& items, Options options);

  std::vector<int32_t> Rank(std::span<const History> histories,
                            std::span<const int32_t> targets) const override;
  BestItems Best(std::span<const History> histories, int64_t k, ItemSubset among) const override {
    return BestFor({}, histories, k, among);
  }
  // The same with `queries`, if there are any, in place of those from encoding the histories. If
  // there are `denied` lists, each user has one, which ascends, and gets none of its items.
  BestItems BestFor(const Queries& queries, std::span<const History> histories, int64_t k,
                    ItemSubset among, CandidateLists denied = {}) const;
  // For each of `items`, the `k` others whose `directions` reach furthest along its own.
  static BestItems Nearest(const Tensor& directions, std::span<const int32_t> items, int64_t k,
                           ItemSubset among, std::span<const int32_t> denied);

  // [users, dim] and [items, dim]. Recommender says how they make a score.
  Tensor Encode(std::span<const History> histories) const;
  const Tensor& item_vectors() const { return item_vectors_; }

  // The scores of each user's own candidates in turn, whether or not they have been seen.
  std::vector<float> ScoresFor(const Queries& queries, std::span<const History> histories,
                               CandidateLists candidates) const;

 private:
  // Some users who share a pass over the items.
  struct Users;

  // Calls `visit(users, first)` for each such run in turn.
  template <typename Visit>
  void ForEachBatch(const Queries& queries, std::span<const History> histories,
                    const Visit& visit) const;
  static void Choose(const Users& users, const Tensor& table, ItemSubset among, int64_t k,
                     std::span<std::vector<ScoredIndex>> best);

  const Recommender& model_;
  ItemEncoder items_;
  bool exclude_seen_;
  Tensor item_vectors_;
  std::optional<TableSketch> sketch_;
};

}  // namespace reel
