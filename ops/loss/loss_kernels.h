#pragma once

#include <optional>

#include "reel/core/internal/segments_view.h"
#include "reel/ops/loss/loss.h"

namespace reel::internal {

// What the loss asks of each row, as kernels read it.
struct LossTerms {
  REEL_HOST_DEVICE bool IsItem(int32_t id) const { return id >= 0 && id < items; }

  // The rows whose excluded_ids `row` leaves out.
  REEL_HOST_DEVICE RowRange Excluded(int64_t row) const {
    return excluded_segments ? excluded_segments->UpTo(row) : RowRange{0, 0};
  }

  int64_t items;
  double scale;
  Matrix<const int32_t> ids;
  Matrix<const float> weights;
  const float* row_weights;
  std::optional<SegmentsView> excluded_segments;
  const int32_t* excluded_ids;
};

// The scores of the batch's rows from `first_row` on. Columns past the items are padding.
struct LossTile {
  int64_t first_row;
  // Used up by the kernel.
  Tensor scores;
  // Receives the gradient of the loss by the scores. It may be `scores` itself.
  Tensor dscores;
  // Receives each row's weighted loss, [rows, 1].
  Tensor losses;
};

void SoftmaxLoss(CpuContext& context, const LossTerms& terms, const LossTile& tile);
void SoftmaxLoss(CudaContext& context, const LossTerms& terms, const LossTile& tile);

// Writes `factor` times `from` to `to`, or with `add` adds it. `factor` is a scalar on the device.
void ScaleInto(CpuContext& context, const Tensor& from, const Tensor& factor, const Tensor& to,
               bool add);
void ScaleInto(CudaContext& context, const Tensor& from, const Tensor& factor, const Tensor& to,
               bool add);

}  // namespace reel::internal
