// A thread moves one pack. Bound by memory.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/embedding/embedding_kernels.h"

namespace reel::internal {

void Gather(CudaContext& context, const Tensor& table, const Tensor& ids, double scale,
            const Tensor& out) {
  const FloatMatrix from(table);
  const int32_t* wanted = ids.data<int32_t>();
  const FloatMatrix to(out);
  ForEachPack(
      context, to, [=, factor = static_cast<float>(scale)] __device__(int64_t row, int64_t col) {
        const int32_t id = wanted[row];
        to.Store(row, col, id >= 0 && id < from.rows ? from.Load(id, col) * factor : Pack());
      });
}

void PutRows(CudaContext& context, const Tensor& rows, const Tensor& ids, const Tensor& table) {
  const FloatMatrix from(rows);
  const int32_t* targets = ids.data<int32_t>();
  const FloatMatrix to(table);
  ForEachPack(context, from, [=] __device__(int64_t row, int64_t col) {
    const int32_t id = targets[row];
    if (id >= 0 && id < to.rows) to.Store(id, col, from.Load(row, col));
  });
}

Tensor IndexIds(CudaContext& context, const Tensor& ids, int64_t count) {
  Tensor index = ids.EmptyLike({count}, DType::kI32);
  // Unsigned, -1 is the largest.
  auto* first = static_cast<uint32_t*>(index.raw());
  const int32_t* listed = ids.data<int32_t>();
  context.SetBytes({first, index.bytes()}, 1, index.bytes(), 0xff);
  ForEachIndex(context, ids.size(), [=] __device__(int64_t place) {
    const int32_t id = listed[place];
    if (id >= 0 && id < count) atomicMin(&first[id], static_cast<uint32_t>(place));
  });
  return index;
}

template void ForEachIndex(CudaContext&, int64_t, const IdNarrower&);
template void ForEachIndex(CudaContext&, int64_t, const PlaceFinder&);
template void ForEachIndex(CudaContext&, int64_t, const RowCopier&);
template void ForEachIndex(CudaContext&, int64_t, const LastRowFinder&);

}  // namespace reel::internal
