#include "reel/core/kernel.h"

#include <algorithm>

#include "reel/core/internal/cpu_context.h"

#ifdef REEL_WITH_CUDA
#include "reel/core/internal/grid.h"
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

void LaunchUserKernel(Device device, [[maybe_unused]] const void* kernel,
                      [[maybe_unused]] const LaunchShape& shape,
                      [[maybe_unused]] void** arguments) {
  Require(device.is_cuda(), "LaunchKernel", "needs a GPU, got ", device);
#ifdef REEL_WITH_CUDA
  LaunchUntyped(static_cast<CudaContext&>(Context::For(device).backend()), kernel,
                {.x = shape.blocks,
                 .threads = static_cast<unsigned>(shape.threads),
                 .shared_bytes = shape.shared_bytes},
                arguments);
#endif
}

}  // namespace reel::internal
