#include <array>
#include <cmath>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/loss/loss_kernels.h"

namespace reel::internal {
namespace {

// Turns one row of scores into its gradient, and returns its loss.
template <typename T>
T SoftmaxLossOfRow(const LossTerms& terms, int64_t row, T* scores) {
  struct Target {
    int32_t id;
    T weight;
    T score;
  };
  std::array<Target, SparseTargets::kMaxEntries> storage;
  size_t count = 0;
  for (int64_t entry = 0; entry < terms.ids.cols; ++entry) {
    const int32_t id = terms.ids[row][entry];
    const T weight = T{terms.row_weights[row]} * terms.weights[row][entry];
    if (terms.IsItem(id)) storage[count++] = {id, weight, scores[id]};
  }
  const std::span targets(storage.data(), count);
  if (targets.empty()) {
    std::fill_n(scores, terms.items, 0);
    return 0;
  }

  const RowRange excluded = terms.Excluded(row);
  for (int64_t source = excluded.begin; source < excluded.end; ++source) {
    const int32_t id = terms.excluded_ids[source];
    if (terms.IsItem(id)) scores[id] = -kInfinity<T>;
  }
  for (const Target& target : targets) scores[target.id] = target.score;

  const auto scale = static_cast<T>(terms.scale);
  const T peak = scale * Largest(scores, terms.items);
  const T partition = Exponentiate(scores, terms.items, scale, peak);
  const T log_partition = peak + std::log(partition);
  T loss = 0;
  T total_weight = 0;
  for (const Target& target : targets) {
    loss += target.weight * (log_partition - scale * target.score);
    total_weight += target.weight;
  }
  Rescale(scores, terms.items, scale * total_weight / partition);
  for (const Target& target : targets) scores[target.id] -= scale * target.weight;
  return loss;
}

}  // namespace

// On the CPU a tile has no padding, and `dscores` is `scores`.
void SoftmaxLoss(CpuContext& context, const LossTerms& terms, const LossTile& tile) {
  WithFloatType(tile.scores.dtype(), [&]<typename T>() {
    const Matrix<T> scores(tile.scores);
    T* losses = tile.losses.data<T>();
    ParallelFor(context, scores.rows, scores.cols, [&](int64_t row) {
      losses[row] = SoftmaxLossOfRow(terms, tile.first_row + row, scores[row]);
    });
  });
}

void ScaleInto(CpuContext& context, const Tensor& from, const Tensor& factor, const Tensor& to,
               bool add) {
  if (!add) to.SetZero();
  WithFloatType(to.dtype(), [&]<typename T>() {
    const Matrix<const T> in(from);
    const Matrix<T> out(to);
    const T by = *factor.data<T>();
    ParallelFor(context, out.rows, out.cols,
                [&](int64_t row) { AddScaled(in[row], by, out.cols, out[row]); });
  });
}

}  // namespace reel::internal
