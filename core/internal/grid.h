#pragma once

#include <cstdint>

#include "reel/core/internal/cuda_check.h"
#include "reel/core/internal/cuda_context.h"

namespace reel::internal {

constexpr int kBlockThreads = 256;

struct Grid {
  int64_t x = 1;
  int64_t y = 1;
  dim3 threads = kBlockThreads;
  int shared_bytes = 0;
  // From Hopper on, so many neighbouring blocks run together and reach each other's shared memory.
  unsigned cluster = 1;
  // Lets the blocks be placed while the previous kernel still runs. Only ForEachBlock sets it.
  bool early = false;
};

// What all launches share, so that it is compiled once for a file and not for each kernel.
[[gnu::noinline]] inline void LaunchUntyped(CudaContext& context, const void* kernel,
                                            const Grid& grid, void** arguments) {
  constexpr int kDefaultSharedBytes = 48 << 10;
  if (grid.x == 0 || grid.y == 0) return;
  Require(grid.x <= INT32_MAX, "CUDA", "a grid of ", grid.x, " blocks is too large");
  Require(grid.shared_bytes <= context.shared_bytes(), "CUDA", "a kernel needs ", grid.shared_bytes,
          " bytes of shared memory, and this GPU has ", context.shared_bytes());
  if (grid.shared_bytes > kDefaultSharedBytes) {
    Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               grid.shared_bytes),
          "reserving shared memory");
  }
  cudaLaunchAttribute attributes[2] = {};
  unsigned count = 0;
  if (grid.early) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.cluster > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {grid.cluster, 1, 1};
  }
  const cudaLaunchConfig_t config = {.gridDim = dim3(grid.x, grid.y),
                                     .blockDim = grid.threads,
                                     .dynamicSmemBytes = static_cast<size_t>(grid.shared_bytes),
                                     .stream = context.stream(),
                                     .attrs = attributes,
                                     .numAttrs = count};
  Check(cudaLaunchKernelExC(&config, kernel, arguments), "a launch");
}

}  // namespace reel::internal
