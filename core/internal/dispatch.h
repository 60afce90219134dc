#pragma once

#include <type_traits>

#include "reel/core/context.h"
#include "reel/core/internal/cpu_context.h"
#include "reel/core/internal/cuda_context.h"

namespace reel::internal {

// Calls `kernel` with the CpuContext or the CudaContext of the device that `tensor` is on:
//
//   Dispatch(x, [&](auto& context) { Convolve(context, x, kernels, out); });
//
// A build without CUDA never instantiates the second call, so it needs no stubs.
template <typename Kernel>
auto Dispatch(const Tensor& tensor, const Kernel& kernel) {
  DeviceContext& context = Context::For(tensor.device()).backend();
#ifdef REEL_WITH_CUDA
  if (tensor.device().is_cuda()) return kernel(static_cast<CudaContext&>(context));
#endif
  return kernel(static_cast<CpuContext&>(context));
}

// The same for a fast path that only a GPU has. Elsewhere nothing is called.
template <typename Kernel>
void DispatchOnCuda(const Tensor& tensor, const Kernel& kernel) {
  Dispatch(tensor, [&]<typename Backend>(Backend& context) {
    if constexpr (std::is_same_v<Backend, CudaContext>) kernel(context);
  });
}

// The same for one that may decline. Returns what `kernel` does, and elsewhere false.
template <typename Kernel>
bool TryOnCuda(const Tensor& tensor, const Kernel& kernel) {
  bool result = false;
  DispatchOnCuda(tensor, [&](auto& context) { result = kernel(context); });
  return result;
}

}  // namespace reel::internal
