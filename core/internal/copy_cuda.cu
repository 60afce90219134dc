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

bool TryCopyWords(CudaContext& context, ByteRows source, ByteRows target, int64_t rows,
                  int64_t width) {
  const int64_t all = std::bit_cast<int64_t>(source.data) | std::bit_cast<int64_t>(target.data) |
                      source.pitch | target.pitch | width;
  if (all % sizeof(uint32_t) != 0) return false;
  const int step = all % sizeof(uint4) == 0 ? sizeof(uint4) : sizeof(uint32_t);
  ForEachPatch(context, rows, width, {.cols = step}, [=] __device__(int64_t row, int64_t byte) {
    const char* from = static_cast<const char*>(source.data) + row * source.pitch + byte;
    char* to = static_cast<char*>(target.data) + row * target.pitch + byte;
    if (step == sizeof(uint4)) {
      *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
    } else {
      *reinterpret_cast<uint32_t*>(to) = *reinterpret_cast<const uint32_t*>(from);
    }
  });
  return true;
}

void Deliver(CudaContext& context, const Parcel& parcel, void* target) {
  ForEachIndex(
      context, parcel.size,
      [parcel, to = static_cast<char*>(target)] __device__(int64_t i) { to[i] = parcel.bytes[i]; });
}

}  // namespace reel::internal
