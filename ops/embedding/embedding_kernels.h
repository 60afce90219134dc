#pragma once

#include "reel/core/internal/segments_view.h"

namespace reel::internal {

// out[i] = scale * table[ids[i]], or zeros if the table has no such row.
void Gather(CpuContext& context, const Tensor& table, const Tensor& ids, double scale,
            const Tensor& out);
void Gather(CudaContext& context, const Tensor& table, const Tensor& ids, double scale,
            const Tensor& out);

// Writes the index of one sequence's last row.
struct LastRowFinder {
  REEL_HOST_DEVICE void operator()(int64_t sequence) const {
    const RowRange rows = segments.Sequence(sequence);
    ids[sequence] = rows.size() > 0 ? static_cast<int32_t>(rows.end - 1) : -1;
  }

  SegmentsView segments;
  int32_t* ids;
};

void FindLastRows(CpuContext& context, const LastRowFinder& finder);
void FindLastRows(CudaContext& context, const LastRowFinder& finder);

void PutRows(CpuContext& context, const Tensor& rows, const Tensor& ids, const Tensor& table);
void PutRows(CudaContext& context, const Tensor& rows, const Tensor& ids, const Tensor& table);

}  // namespace reel::internal
