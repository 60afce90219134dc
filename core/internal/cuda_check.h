#pragma once

#include <string_view>

#include <cublasLt.h>
#include <cuda_runtime_api.h>

#include "reel/core/error.h"

namespace reel::internal {

inline void Check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  Fail("CUDA", action, " failed: ", cudaGetErrorString(status));
}

inline void Check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  Fail("cuBLASLt", action, " failed: ", cublasLtGetStatusString(status));
}

}  // namespace reel::internal
