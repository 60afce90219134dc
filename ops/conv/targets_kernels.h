// The convolution among targets. A tap's lag is how many rows of history it reaches back.
#pragma once

#include <algorithm>

#include "reel/core/target_rows.h"
#include "reel/ops/conv/conv_kernels.h"

namespace reel::internal {

struct TargetConvolution {
  Jagged x;
  Tensor kernels;
  TargetRows targets;
};

// Which rows the taps fall on.
class TapRows {
 public:
  explicit TapRows(const TargetConvolution& conv)
      : segments_(conv.x.segments()),
        places_(conv.targets.places.data<int32_t>()),
        history_(conv.targets.history.data<int32_t>()),
        room_(conv.targets.history.size()),
        rows_(conv.x.values().rows()) {}

  // The row that `row` reads at that lag, or -1.
  REEL_HOST_DEVICE int64_t Source(int64_t row, int lag) const {
    const int32_t owner = segments_.Owner(row);
    if (owner < 0) return -1;
    const int64_t source = lag == 0 ? row : HistoryRow(places_[row] - lag);
    return source >= segments_.Begin(owner) && source <= row ? source : -1;
  }

  // The rows that read `row` at that lag: one of history, and the targets just before that.
  REEL_HOST_DEVICE RowRange Readers(int64_t row, int lag) const {
    const int32_t owner = segments_.Owner(row);
    if (owner < 0) return {0, 0};
    if (lag == 0) return {row, row + 1};
    const int64_t place = places_[row];
    if (HistoryRow(place) != row) return {0, 0};
    return {HistoryRow(place + lag - 1) + 1,
            std::min(HistoryRow(place + lag) + 1, segments_.Sequence(owner).end)};
  }

 private:
  // Beyond the last, it is the end of the batch.
  REEL_HOST_DEVICE int64_t HistoryRow(int64_t place) const {
    return place >= 0 && place < room_ && history_[place] >= 0 ? history_[place] : rows_;
  }

  SegmentsView segments_;
  const int32_t* places_;
  const int32_t* history_;
  int64_t room_;
  int64_t rows_;
};

void Convolve(CpuContext& context, const TargetConvolution& conv, const Tensor& out);
void Convolve(CudaContext& context, const TargetConvolution& conv, const Tensor& out);
void ConvolveBackward(CpuContext& context, const TargetConvolution& conv,
                      const ConvGradients& gradients);
void ConvolveBackward(CudaContext& context, const TargetConvolution& conv,
                      const ConvGradients& gradients);

}  // namespace reel::internal
