#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/dropout/run_cpu.h"

namespace reel::internal {

void Drop(CpuContext& context, DropoutMask mask, double scale, const Tensor& x, const Tensor& y) {
  WithFloatType(x.dtype(), [&]<typename T>() {
    const Matrix<const T> from(x);
    const Matrix<T> to(y);
    ForEachRun(context, to, [&](int64_t row, int64_t begin, int64_t end) {
      DropRun(mask, mask.RowKey(row), static_cast<uint32_t>(begin), static_cast<T>(scale),
              static_cast<int>(end - begin), from[row] + begin, to[row] + begin);
    });
  });
}

void DropWholeRows(CpuContext& context, KeptRows mask, const Tensor& x, const Tensor& y) {
  WithFloatType(x.dtype(), [&]<typename T>() {
    const Matrix<const T> from(x);
    const Matrix<T> to(y);
    ParallelFor(context, to.rows, to.cols, [&](int64_t row) {
      if (mask.Keeps(row)) {
        std::copy_n(from[row], to.cols, to[row]);
      } else {
        std::fill_n(to[row], to.cols, 0);
      }
    });
  });
}

}  // namespace reel::internal
