// A thread writes one pack, and reads its elements one by one. Bound by memory.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/layout/layout_kernels.h"

namespace reel::internal {

void Rearrange(CudaContext& context, Source source, const Tensor& x, const Tensor& out) {
  const FloatMatrix from(x);
  const FloatMatrix to(out);
  ForEachPack(context, to, [=] __device__(int64_t row, int64_t col) {
    to.Store(row, col, Pack::Generate([&](int i) {
               const Source::Place place = source.Of(from, row, std::min(col + i, to.cols - 1));
               const bool inside = place.col >= 0 && place.col < from.cols;
               return inside ? from.LoadOne(place.row, place.col) : 0.0F;
             }));
  });
}

}  // namespace reel::internal
