#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/dropout/dropout_kernels.h"

namespace reel::internal {
namespace {

template <typename T>
void DropRun(DropoutMask mask, uint64_t row_key, uint32_t first_col, T scale, int count,
             const T* from, T* to) {
#pragma omp simd
  for (int i = 0; i < count; ++i)
    to[i] =
        from[i] * (mask.Keeps(row_key, (first_col + i) / 2, (first_col + i) % 2 != 0) ? scale : 0);
}

}  // namespace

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

}  // namespace reel::internal
