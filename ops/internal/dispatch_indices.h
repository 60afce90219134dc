#pragma once

#include "reel/core/internal/cpu_kernel.h"
#include "reel/core/internal/dispatch.h"

namespace reel::internal {

// That of launch.cuh. A .cu file instantiates it for each functor that goes through the call below.
template <typename Body>
void ForEachIndex(CudaContext& context, int64_t count, const Body& body);

// Calls `body(index)` for each index in [0, count), on the device of `like`. `cost` is as in
// ParallelFor.
template <typename Body>
void DispatchIndices(const Tensor& like, int64_t count, const Body& body, int64_t cost = 1) {
  Dispatch(like, [&]<typename Backend>(Backend& context) {
    if constexpr (std::is_same_v<Backend, CudaContext>) {
      ForEachIndex(context, count, body);
    } else {
      ParallelFor(context, count, cost, body);
    }
  });
}

}  // namespace reel::internal
