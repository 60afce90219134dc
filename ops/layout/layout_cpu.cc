#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/layout/layout_kernels.h"

namespace reel::internal {

void Rearrange(CpuContext& context, Source source, const Tensor& x, const Tensor& out) {
  WithFloatType(x.dtype(), [&]<typename T>() {
    const Matrix<const T> from(x);
    const Matrix<T> to(out);
    ForEachRun(context, to, [&](int64_t row, int64_t begin, int64_t end) {
      for (int64_t col = begin; col < end; ++col) {
        const Source::Place place = source.Of(from, row, col);
        to[row][col] = place.col >= 0 && place.col < from.cols ? from[place.row][place.col] : 0;
      }
    });
  });
}

}  // namespace reel::internal
