#pragma once

#include <string>
#include <string_view>

#include <cuda_runtime_api.h>

#include "reel/core/error.h"

namespace reel::internal {

inline void Check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  if (status == cudaErrorMemoryAllocation)
    throw OutOfMemory("CUDA: " + std::string(action) + " ran out of memory");
  Fail("CUDA", action, " failed: ", cudaGetErrorString(status));
}

}  // namespace reel::internal
