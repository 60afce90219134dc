#pragma once

#include <array>

#include "reel/ops/loss/loss_kernels.h"

namespace reel::internal {

// What the targets of one row make of its scores under a full softmax. Those lie kStride apart.
template <typename T, int64_t kStride = 1>
class RowTargets {
 public:
  RowTargets() = default;

  // Turns the scores of the row's excluded items into -inf.
  RowTargets(const LossTerms& terms, int64_t row, T* scores)
      : terms_(&terms), row_(row), scores_(scores) {
    std::array<T, SparseTargets::kMaxEntries> kept;
    ForEach([&](int64_t entry, T weight, T& score) {
      kept[entry] = score;
      total_weight_ += weight;
      weighted_score_ += weight * score;
      any_ = true;
    });
    const RowRange excluded = terms.Excluded(row);
    for (int64_t source = excluded.begin; source < excluded.end; ++source) {
      const int32_t id = terms.excluded_ids[source];
      if (terms.IsItem(id)) scores[id * kStride] = -kInfinity<T>;
    }
    ForEach([&](int64_t entry, T /*weight*/, T& score) { score = kept[entry]; });
  }

  T Loss(T log_partition) const {
    return any_ ? total_weight_ * log_partition - scale() * weighted_score_ : 0;
  }

  // The scores have become exponentials that sum to `partition`. Turns them into the loss's
  // gradient but for a factor, which it returns, so that the caller may apply that where it is
  // cheapest.
  T Differentiate(T partition) const {
    T factor = any_ ? scale() * total_weight_ / partition : 0;
    if (factor == 0) {
      for (int64_t id = 0; id < terms_->items; ++id) scores_[id * kStride] = 0;
      factor = 1;
    }
    ForEach([&](int64_t /*entry*/, T weight, T& score) { score -= scale() * weight / factor; });
    return factor;
  }

 private:
  T scale() const { return static_cast<T>(terms_->scale); }

  template <typename Visit>
  void ForEach(const Visit& visit) const {
    for (int64_t entry = 0; entry < terms_->ids.cols; ++entry) {
      const int32_t id = terms_->ids[row_][entry];
      if (!terms_->IsItem(id)) continue;
      visit(entry, T{terms_->row_weights[row_]} * terms_->weights[row_][entry],
            scores_[id * kStride]);
    }
  }

  const LossTerms* terms_ = nullptr;
  int64_t row_ = 0;
  T* scores_ = nullptr;
  bool any_ = false;
  T total_weight_ = 0;
  T weighted_score_ = 0;
};

}  // namespace reel::internal
