// A thread writes one pack, and reads its elements one by one. Bound by memory.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/layout/layout_kernels.h"

namespace reel::internal {

void Rearrange(CudaContext& context, Source source, const Tensor& x, const Tensor& out) {
  const FloatMatrix from(x);
  const FloatMatrix to(out);
  ForEachPack(context, to, [=] __device__(int64_t row, int64_t col) {
    to.Store(row, col, Pack::Generate([&](int i) {
               return source.At(from, row, std::min(col + i, to.cols - 1),
                                [&](int64_t y, int64_t x) { return from.LoadOne(y, x); });
             }));
  });
}

}  // namespace reel::internal
