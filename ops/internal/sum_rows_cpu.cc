#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/internal/sum_rows.h"

namespace reel::internal {
namespace {

template <typename T>
void AddProducts(const T* a, const T* b, int64_t count, T* sums) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

// Sums blocks of rows, and then the blocks' sums in the same way. The blocks do not depend on the
// number of threads, so neither does the result.
void SumBlocks(CpuContext& context, const RowSum& task) {
  constexpr int64_t kBlockRows = 128;
  const Tensor& sum = task.sum;
  const int64_t blocks = CeilDiv(task.matrix.rows(), kBlockRows);
  const Tensor partial =
      blocks > 1 ? sum.EmptyLike({blocks, task.matrix.cols()}, sum.dtype()) : sum;
  if (blocks == 0) sum.SetZero();
  WithFloatType(task.matrix.dtype(), [&]<typename T>() {
    const Matrix<const T> in(task.matrix);
    const Matrix<const T> factors(task.factors);
    const Matrix<T> out(partial);
    ParallelFor(context, blocks, kBlockRows * in.cols, [&](int64_t block) {
      const int64_t end = std::min(in.rows, (block + 1) * kBlockRows);
      std::fill_n(out[block], in.cols, 0);
      for (int64_t row = block * kBlockRows; row < end; ++row) {
        if (factors.data != nullptr) {
          AddProducts(in[row], factors[row], in.cols, out[block]);
        } else {
          AddScaled(in[row], T{1}, in.cols, out[block]);
        }
      }
    });
  });
  if (blocks > 1) SumBlocks(context, {partial, sum});
}

}  // namespace

void SumRows(CpuContext& context, std::span<const RowSum> sums) {
  for (const RowSum& task : sums) SumBlocks(context, task);
}

}  // namespace reel::internal
