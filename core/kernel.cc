#include "reel/core/kernel.h"

#include <algorithm>

#include "reel/core/internal/cpu_context.h"

#ifdef REEL_WITH_CUDA
#include "reel/core/internal/cuda_check.h"
#include "reel/core/internal/cuda_context.h"
#endif

namespace reel::internal {

void RunOnCpu(int64_t count, const std::function<void(int64_t, int64_t)>& run) {
  constexpr int64_t kChunksPerThread = 4;
  const auto& context = static_cast<CpuContext&>(Context::For(Device::Cpu()).backend());
  const int64_t chunks = std::min(count, context.threads() * kChunksPerThread);
  if (chunks <= 1 || context.threads() == 1) {
    run(0, count);
    return;
  }
  context.RunOnThreads(
      chunks, [&](int64_t chunk) { run(count * chunk / chunks, count * (chunk + 1) / chunks); });
}

void LaunchUserKernel(Device device, [[maybe_unused]] const LaunchShape& shape,
                      [[maybe_unused]] const std::function<int(CUstream_st*)>& launch) {
  constexpr std::string_view kOp = "LaunchKernel";
  Require(device.is_cuda(), kOp, "needs a GPU, got ", device);
#ifdef REEL_WITH_CUDA
  const auto& context = static_cast<CudaContext&>(Context::For(device).backend());
  Require(shape.blocks <= INT32_MAX && shape.shared_bytes <= context.shared_bytes(), kOp,
          shape.blocks, " blocks with ", shape.shared_bytes,
          " bytes of shared memory each are too much for this GPU, which gives a block ",
          context.shared_bytes());
  if (shape.blocks > 0) Check(static_cast<cudaError_t>(launch(context.stream())), "a launch");
#endif
}

}  // namespace reel::internal
