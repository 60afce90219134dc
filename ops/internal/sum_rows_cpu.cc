#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/internal/sum_rows.h"

namespace reel::internal {

// Sums blocks of rows, and then the blocks' sums in the same way. The blocks do not depend on the
// number of threads, so neither does the result.
void SumRows(CpuContext& context, const Tensor& matrix, const Tensor& sum) {
  constexpr int64_t kBlockRows = 128;
  const int64_t blocks = CeilDiv(matrix.rows(), kBlockRows);
  const Tensor partial = blocks > 1 ? sum.EmptyLike({blocks, matrix.cols()}, sum.dtype()) : sum;
  partial.SetZero();
  WithFloatType(matrix.dtype(), [&]<typename T>() {
    const Matrix<const T> in(matrix);
    const Matrix<T> out(partial);
    ParallelFor(context, blocks, kBlockRows * in.cols, [&](int64_t block) {
      const int64_t end = std::min(in.rows, (block + 1) * kBlockRows);
      for (int64_t row = block * kBlockRows; row < end; ++row) {
        AddScaled(in[row], T{1}, in.cols, out[block]);
      }
    });
  });
  if (blocks > 1) SumRows(context, partial, sum);
}

}  // namespace reel::internal
