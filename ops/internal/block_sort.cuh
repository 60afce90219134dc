#pragma once

#include <algorithm>
#include <bit>

#include "reel/core/internal/reduce.cuh"

namespace reel::internal {

// A bitonic sort of one key from each of a block's `kThreads`, a power of two. Returns all keys in
// order, which are in one of the `buffers`. The call is a barrier.
template <int kThreads>
__device__ const uint32_t* BlockSort(uint32_t key, uint32_t (&buffers)[2][kThreads]) {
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

}  // namespace reel::internal
