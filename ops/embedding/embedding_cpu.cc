#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/embedding/embedding_kernels.h"

namespace reel::internal {

void Gather(CpuContext& context, const Tensor& table, const Tensor& ids, double scale,
            const Tensor& out) {
  const int32_t* wanted = ids.data<int32_t>();
  WithFloatType(out.dtype(), [&]<typename T>() {
    const Matrix<const T> from(table);
    const Matrix<T> to(out);
    ParallelFor(context, to.rows, to.cols, [&](int64_t row) {
      if (wanted[row] >= 0) {
        CopyScaled(from[wanted[row]], static_cast<T>(scale), to.cols, to[row]);
      } else {
        std::fill_n(to[row], to.cols, 0);
      }
    });
  });
}

void PutRows(CpuContext& context, const Tensor& rows, const Tensor& ids, const Tensor& table) {
  const int32_t* targets = ids.data<int32_t>();
  WithFloatType(table.dtype(), [&]<typename T>() {
    const Matrix<const T> from(rows);
    const Matrix<T> to(table);
    ParallelFor(context, from.rows, from.cols, [&](int64_t row) {
      if (targets[row] >= 0) std::copy_n(from[row], from.cols, to[targets[row]]);
    });
  });
}

Tensor IndexIds(CpuContext& /*context*/, const Tensor& ids, int64_t count) {
  Tensor index = ids.EmptyLike({count}, DType::kI32);
  auto* first = index.data<int32_t>();
  const int32_t* listed = ids.data<int32_t>();
  std::fill_n(first, count, -1);
  for (auto place = static_cast<int32_t>(ids.size()); place-- > 0;) {
    if (listed[place] >= 0) first[listed[place]] = place;
  }
  return index;
}

}  // namespace reel::internal
