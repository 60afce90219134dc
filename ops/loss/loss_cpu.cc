#include <cmath>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/loss/loss_kernels.h"
#include "reel/ops/loss/row_targets_cpu.h"

namespace reel::internal {
namespace {

// Turns one row of scores into its gradient, and returns its loss.
template <typename T>
T SoftmaxLossOfRow(const LossTerms& terms, int64_t row, T* scores) {
  const RowTargets<T> targets(terms, row, scores);
  const auto scale = static_cast<T>(terms.scale);
  const T peak = scale * Largest(scores, terms.items);
  const T partition = Exponentiate(scores, terms.items, scale, peak);
  Rescale(scores, terms.items, targets.Differentiate(partition));
  return targets.Loss(peak + std::log(partition));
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
  WithFloatType(to.dtype(), [&]<typename T>() {
    const Matrix<const T> in(from);
    const Matrix<T> out(to);
    const T by = *factor.data<T>();
    ParallelFor(context, out.rows, out.cols, [&](int64_t row) {
      add ? AddScaled(in[row], by, out.cols, out[row])
          : CopyScaled(in[row], by, out.cols, out[row]);
    });
  });
}

}  // namespace reel::internal
