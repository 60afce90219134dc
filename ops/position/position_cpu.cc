#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/position/position_kernels.h"

namespace reel::internal {

void FindTableRows(CpuContext& context, int64_t rows, const TableRowFinder& finder) {
  constexpr int64_t kCostOfALogarithm = 16;
  ParallelFor(context, rows, kCostOfALogarithm, finder);
}

}  // namespace reel::internal
