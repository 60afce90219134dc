// Bitonic sorts by a whole block.
#pragma once

#include <algorithm>
#include <bit>

#include "reel/core/internal/reduce.cuh"

namespace reel::internal {

// This one takes a key from each of the block's `kThreads`, a power of two. Returns all keys in
// order, which are in one of the `buffers`. The call is a barrier.
template <int kThreads>
__device__ const uint32_t* SortKeysOfThreads(uint32_t key, uint32_t (&buffers)[2][kThreads]) {
  int turn = 0;
  const auto publish = [&] {
    uint32_t* keys = buffers[turn++ % 2];
    keys[threadIdx.x] = key;
    __syncthreads();
    return keys;
  };
  constexpr int kLevels = std::countr_zero(unsigned{kThreads});
#pragma unroll
  for (int level = 0; level < kLevels; ++level) {
#pragma unroll
    for (int bit = level; bit >= 0; --bit) {
      // The first step of a merge compares mirror images, so that every sequence ascends.
      const int partner = bit == level ? (2 << bit) - 1 : 1 << bit;
      const uint32_t other = partner < kWarpSize ? __shfl_xor_sync(kWholeWarp, key, partner)
                                                 : publish()[threadIdx.x ^ partner];
      key = (threadIdx.x & 1U << bit) == 0 ? std::min(key, other) : std::max(key, other);
    }
  }
  return publish();
}

// This one sorts a list of any length where it lies. `order(i, j)`, with i < j, swaps those two
// entries unless they are in order. Barriers come before and after.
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
