// A thread scans one row's window. Bound by the latency of that scan.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/top_targets/top_targets_kernels.h"

namespace reel::internal {

void WriteTopTargets(CudaContext& context, const TopTargetWriter& writer) {
  ForEachIndex(context, writer.ids.rows, writer);
}

}  // namespace reel::internal
