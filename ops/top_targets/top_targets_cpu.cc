#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/top_targets/top_targets_kernels.h"

namespace reel::internal {

void WriteTopTargets(CpuContext& context, const TopTargetWriter& writer) {
  ParallelFor(context, writer.ids.rows, writer.ids.cols * writer.ids.cols, writer);
}

}  // namespace reel::internal
