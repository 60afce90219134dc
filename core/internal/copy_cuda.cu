// A thread moves one pack. Bound by memory.
#include "reel/core/internal/copy_kernels.h"
#include "reel/core/internal/launch.cuh"

namespace reel::internal {
namespace {

__global__ void IdleKernel() {}

}  // namespace

int LoadedPtxVersion() {
  cudaFuncAttributes compiled{};
  Check(cudaFuncGetAttributes(&compiled, IdleKernel), "loading a kernel");
  return compiled.ptxVersion;
}

void Convert(CudaContext& context, const Tensor& source, const Tensor& target, bool add) {
  const FloatMatrix from(source);
  const FloatMatrix to(target);
  ForEachPack(context, to, [=] __device__(int64_t row, int64_t col) {
    to.StoreOrAdd(row, col, from.Load(row, col), add);
  });
}

void Fill(CudaContext& context, double value, const Tensor& target) {
  const FloatMatrix to(target);
  ForEachPack(context, to,
              [to, filler = static_cast<float>(value)] __device__(int64_t row, int64_t col) {
                to.Store(row, col, Pack::Generate([&](int) { return filler; }));
              });
}

void Deliver(CudaContext& context, const Parcel& parcel, void* target) {
  ForEachIndex(
      context, parcel.size,
      [parcel, to = static_cast<char*>(target)] __device__(int64_t i) { to[i] = parcel.bytes[i]; });
}

}  // namespace reel::internal
