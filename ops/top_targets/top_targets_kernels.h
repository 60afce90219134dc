#pragma once

#include <cmath>

#include "reel/core/internal/segments_view.h"
#include "reel/ops/top_targets/top_targets.h"

namespace reel::internal {

// exp(-24) is far below the rounding of an f32 sum that starts at 1.
constexpr int kMostTopTargets = 24;

// Writes the targets of one row.
struct TopTargetWriter {
  REEL_HOST_DEVICE RowRange Window(int64_t row) const {
    if (rows.Owner(row) < 0) return {0, 0};
    const RowRange all = token_rows.Sequence(rows.Owner(row));
    const int64_t begin = all.begin + rows.UpTo(row).size() - 1;
    return {begin, begin + std::min(options.window, all.end - begin)};
  }

  REEL_HOST_DEVICE void operator()(int64_t row) const {
    const RowRange window = Window(row);
    int32_t* found = ids[row];
    float* weight = weights[row];
    int count = 0;
    int64_t nearest = 0;
    float total = 0;
    for (int64_t at = window.begin; at < window.end && count < ids.cols; ++at) {
      const int32_t token = tokens[at];
      bool fresh = token >= 0 && token < options.vocab;
      for (int i = 0; i < count; ++i) fresh &= found[i] != token;
      if (!fresh) continue;
      if (count == 0) nearest = at;
      found[count] = token;
      weight[count] = std::exp(static_cast<float>(nearest - at));
      total += weight[count++];
    }
    for (int i = 0; i < ids.cols; ++i) {
      if (i >= count) found[i] = -1;
      weight[i] = i < count ? weight[i] / total : 0;
    }
  }

  TopTargetOptions options;
  SegmentsView rows;
  SegmentsView token_rows;
  const int32_t* tokens;
  Matrix<int32_t> ids;
  Matrix<float> weights;
};

void WriteTopTargets(CpuContext& context, const TopTargetWriter& writer);
void WriteTopTargets(CudaContext& context, const TopTargetWriter& writer);

}  // namespace reel::internal
