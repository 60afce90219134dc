#pragma once

#include <string>
#include <string_view>

#include <cublasLt.h>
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

inline void Check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED)
    throw OutOfMemory("cuBLASLt: " + std::string(action) + " ran out of memory");
  Fail("cuBLASLt", action, " failed: ", cublasLtGetStatusString(status));
}

}  // namespace reel::internal
