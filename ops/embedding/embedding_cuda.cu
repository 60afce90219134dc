// A thread gathers one pack. Bound by memory. The backward pass is in scatter_cuda.cu.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/embedding/embedding_kernels.h"

namespace reel::internal {
namespace {

class LookupView {
 public:
  explicit LookupView(const Lookup& lookup)
      : table_(lookup.table), ids_(lookup.ids.data<int32_t>()) {}

  __device__ Pack Load(int64_t row, int64_t col) const {
    const int32_t id = table_ ? ids_[row] : -1;
    return id >= 0 && id < table_.rows ? table_.Load(id, col) : Pack();
  }

 private:
  FloatMatrix table_;
  const int32_t* ids_;
};

}  // namespace

void Gather(CudaContext& context, const LookupSum& sum, const Tensor& out) {
  const FloatMatrix x(sum.x);
  const LookupView first(sum.first);
  const LookupView second(sum.second);
  const auto scale = static_cast<float>(sum.scale);
  const FloatMatrix to(out);
  ForEachPack(context, to, [=] __device__(int64_t row, int64_t col) {
    const Pack found = (first.Load(row, col) + second.Load(row, col)) * scale;
    to.Store(row, col, x ? x.Load(row, col) + found : found);
  });
}

void FindLastRows(CudaContext& context, const LastRowFinder& finder) {
  ForEachIndex(context, finder.segments.sequences(), finder);
}

}  // namespace reel::internal
