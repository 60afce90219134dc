#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/layout/layout_kernels.h"

namespace reel::internal {

void Rearrange(CpuContext& context, Source source, const Tensor& x, const Tensor& out) {
  WithFloatType(x.dtype(), [&]<typename T>() {
    const Matrix<const T> from(x);
    const Matrix<T> to(out);
    ForEachRun(context, to, [&](int64_t row, int64_t begin, int64_t end) {
      for (int64_t col = begin; col < end; ++col)
        to[row][col] = source.At(from, row, col, [&](int64_t i, int64_t j) { return from[i][j]; });
    });
  });
}

}  // namespace reel::internal
