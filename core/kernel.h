// Runs a kernel of your own. In a file that nvcc compiles, one source serves both devices:
//
//   template <typename T>
//   struct Negate {
//     REEL_HOST_DEVICE void operator()(int64_t row) const { y[row][0] = T(-Wide<T>(x[row][0])); }
//     Matrix<const T> x;
//     Matrix<T> y;
//   };
//
//   WithElementType(x.dtype(), [&]<typename T>() {
//     RunKernel(x.device(), x.rows(), Negate<T>{Matrix<const T>(x), Matrix<T>(y)});
//   });
//
// Work on a GPU is queued on its context's stream and is not waited for, so it can be part of a
// Graph, provided that its size depends on shapes alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/views.h"

namespace reel {

// The type in which a stored T is computed and summed.
template <typename T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Calls `body.operator()<T>()` with the type of the elements: float, BFloat16, or for gradient
// checks double.
template <typename Body>
void WithElementType(DType dtype, const Body& body) {
  if (dtype == DType::kF64) {
    body.template operator()<double>();
  } else if (dtype == DType::kBF16) {
    body.template operator()<BFloat16>();
  } else {
    Require(dtype == DType::kF32, "WithElementType", "needs f32, bf16 or f64, got ", dtype);
    body.template operator()<float>();
  }
}

// The size of a launch on a GPU.
struct LaunchShape {
  int64_t blocks = 1;
  int threads = 256;
  // For each block. Every GPU that Reel runs on has 99 KB.
  int shared_bytes = 0;
};

namespace internal {

// Divides [0, count) among the threads of the CPU's context.
void RunOnCpu(int64_t count, const std::function<void(int64_t begin, int64_t end)>& run);
// Calls `launch(stream)` if the shape has blocks and fits the GPU, and throws for the cudaError_t
// that it returns.
void LaunchUserKernel(Device device, const LaunchShape& shape,
                      const std::function<int(CUstream_st*)>& launch);

#ifdef __CUDACC__
template <typename Body>
__global__ void KernelOf(int64_t count, Body body) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) body(index);
}
#endif

}  // namespace internal

#ifdef __CUDACC__
// Queues a __global__ function, and throws if the launch fails. No blocks are no work.
template <typename... Parameters>
void LaunchKernel(Device device, void (*kernel)(Parameters...), const LaunchShape& shape,
                  std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {static_cast<void*>(&arguments)..., nullptr};
  const void* symbol = reinterpret_cast<const void*>(kernel);
  // Here, because only the caller's copy of the CUDA runtime knows the kernel.
  internal::LaunchUserKernel(device, shape, [&](CUstream_st* stream) {
    constexpr int kDefaultSharedBytes = 48 << 10;
    cudaError_t status = cudaSuccess;
    if (shape.shared_bytes > kDefaultSharedBytes)
      status = cudaFuncSetAttribute(symbol, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    shape.shared_bytes);
    if (status != cudaSuccess) return status;
    return cudaLaunchKernel(symbol, dim3(shape.blocks), dim3(shape.threads), addresses,
                            shape.shared_bytes, stream);
  });
}
#endif

// Calls `body(index)` for each index in [0, count), at once and in any order. On a GPU each call
// has a thread of its own.
template <typename Body>
void RunKernel(Device device, int64_t count, const Body& body) {
  if (!device.is_cuda()) {
    internal::RunOnCpu(count, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) body(index);
    });
    return;
  }
#ifdef __CUDACC__
  constexpr int kThreads = 128;
  LaunchKernel(device, internal::KernelOf<Body>, {(count + kThreads - 1) / kThreads, kThreads},
               count, body);
#else
  Fail("RunKernel", "to run on ", device, ", its caller must be compiled by nvcc");
#endif
}

}  // namespace reel
