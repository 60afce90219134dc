#pragma once

#include <cstdint>

namespace reel::internal {

// A whole block sorts a list of any length in place, by a bitonic network. `order(i, j)`, with
// i < j, swaps those two entries unless they are in order. Barriers come before and after.
template <typename Order>
__device__ void SortInBlock(int64_t count, const Order& order) {
  __syncthreads();
  for (int64_t half = 1; half < count; half *= 2) {
    for (int64_t gap = half; gap > 0; gap /= 2) {
      // Mirroring the first round lets all pairs face one way, so the list needs no padding.
      const int64_t flipped = gap == half ? 2 * half - 1 : gap;
      for (int64_t pair = threadIdx.x; 2 * pair < count + gap; pair += blockDim.x) {
        const int64_t i = 2 * pair - (pair & (gap - 1));
        if (const int64_t j = i ^ flipped; j < count) order(i, j);
      }
      __syncthreads();
    }
  }
}

}  // namespace reel::internal
