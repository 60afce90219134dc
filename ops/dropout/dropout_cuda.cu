// A thread masks one pack. Bound by memory.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/dropout/dropout_kernels.h"

namespace reel::internal {

void Drop(CudaContext& context, DropoutMask mask, double scale, const Tensor& x, const Tensor& y) {
  const FloatMatrix from(x);
  const FloatMatrix to(y);
  const auto kept = static_cast<float>(scale);
  ForEachPack(context, to, [=] __device__(int64_t row, int64_t col) {
    const uint64_t row_key = mask.RowKey(row);
    const Pack factors = Pack::Generate([&](int i) {
      return mask.Keeps(row_key, static_cast<uint32_t>(col / 2) + i / 2, i % 2 != 0) ? kept : 0.0F;
    });
    to.Store(row, col, from.Load(row, col) * factors);
  });
}

void DropWholeRows(CudaContext& context, KeptRows mask, const Tensor& x, const Tensor& y) {
  const FloatMatrix from(x);
  const FloatMatrix to(y);
  ForEachPack(context, to, [=] __device__(int64_t row, int64_t col) {
    to.Store(row, col, mask.Keeps(row) ? from.Load(row, col) : Pack());
  });
}

template void ForEachIndex(CudaContext&, int64_t, const IdDrawer&);

}  // namespace reel::internal
