// A thread indexes one row; the embedding's kernels move the values. Bound by launch latency.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/position/position_kernels.h"

namespace reel::internal {

void FindTableRows(CudaContext& context, int64_t rows, const TableRowFinder& finder) {
  ForEachIndex(context, rows, finder);
}

}  // namespace reel::internal
