// A thread moves one pack. Bound by memory.
#include "reel/core/internal/copy_kernels.h"
#include "reel/core/internal/launch.cuh"

namespace reel::internal {
namespace {

// Its bound tells the host which code the driver has chosen.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int kIdleThreads = 2 * kWarpSize;
#else
constexpr int kIdleThreads = kWarpSize;
#endif
__global__ void __launch_bounds__(kIdleThreads) IdleKernel() {}

}  // namespace

LoadedCode InspectLoadedCode() {
  cudaFuncAttributes compiled{};
  Check(cudaFuncGetAttributes(&compiled, IdleKernel), "loading a kernel");
  return {.ptx_version = compiled.ptxVersion, .is_sm90a = compiled.maxThreadsPerBlock > kWarpSize};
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

void CopyWords(CudaContext& context, ByteRows source, ByteRows target, int64_t rows,
               int64_t words) {
  ForEachPatch(context, rows, words, {}, [=] __device__(int64_t row, int64_t word) {
    const auto at = [&](ByteRows matrix) {
      return reinterpret_cast<uint32_t*>(static_cast<char*>(matrix.data) + row * matrix.pitch) +
             word;
    };
    *at(target) = *at(source);
  });
}

void Deliver(CudaContext& context, const Parcel& parcel, void* target) {
  ForEachIndex(
      context, parcel.size,
      [parcel, to = static_cast<char*>(target)] __device__(int64_t i) { to[i] = parcel.bytes[i]; });
}

}  // namespace reel::internal
