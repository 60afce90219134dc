#pragma once

#include <cmath>

#include "reel/core/internal/segments_view.h"
#include "reel/ops/position/position.h"

namespace reel::internal {

REEL_HOST_DEVICE inline int32_t BucketOf(int64_t earlier, int64_t later, const TimeBuckets& rule) {
  // Unsigned subtraction is exact for any two timestamps, where signed could overflow.
  const auto distance = static_cast<double>(static_cast<uint64_t>(std::max(earlier, later)) -
                                            static_cast<uint64_t>(std::min(earlier, later)));
  const double gap = later >= earlier ? distance : -distance;
  const double steps = std::max(gap + rule.delta, 1e-6) / rule.increment;
  const double bucket =
      rule.scale * (rule.function == BucketFunction::kSqrt ? std::sqrt(steps) : std::log(steps));
  return static_cast<int32_t>(std::min(std::max(bucket, 0.0), static_cast<double>(rule.buckets)));
}

// Writes which row of each table one row of a batch takes, or -1 if it is spare.
struct TableRowFinder {
  REEL_HOST_DEVICE void operator()(int64_t row) const {
    const int64_t position = segments.UpTo(row).size() - 1;
    position_ids[row] = static_cast<int32_t>(std::min(position, last_position));
    if (time_ids == nullptr) return;
    time_ids[row] =
        position < 0 ? -1 : BucketOf(times[position > 0 ? row - 1 : row], times[row], buckets);
  }

  SegmentsView segments;
  int64_t last_position;
  int32_t* position_ids;
  // The rest is left out where there are no times.
  const int64_t* times = nullptr;
  TimeBuckets buckets;
  int32_t* time_ids = nullptr;
};

void FindTableRows(CpuContext& context, int64_t rows, const TableRowFinder& finder);
void FindTableRows(CudaContext& context, int64_t rows, const TableRowFinder& finder);

}  // namespace reel::internal
