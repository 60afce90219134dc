// Reductions, within a thread and across threads. Each combines in a fixed order, so its result is
// repeatable.
#pragma once

#include <cstring>

#include "reel/core/internal/pack.cuh"

namespace reel::internal {

constexpr int kWarpSize = 32;
constexpr unsigned kWholeWarp = 0xffffffff;

struct Plus {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Maximum {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// A bit for each lane of a whole warp.
__device__ inline unsigned Ballot(bool vote) { return __ballot_sync(kWholeWarp, vote ? 1 : 0); }

// Calls `use(i, load(i))` for each i in [begin, end), in order. The loads of a batch are all in
// flight at once, which a loop that the compiler unrolls does not manage in its remainder.
template <int kBatch, typename Load, typename Use>
__device__ void ForEachLoaded(int begin, int end, const Load& load, const Use& use) {
#pragma unroll 1
  for (; begin < end; begin += kBatch) {
    decltype(load(begin)) loaded[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) loaded[i] = load(std::min(begin + i, end - 1));
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (begin + i < end) use(begin + i, loaded[i]);
    }
  }
}

// How many of `count` ascending values are below `bound`. Not std::lower_bound, which nvcc compiles
// for a GPU without complaint, and wrongly, nor CUB's, whose header takes seconds to parse.
template <typename Count>
__device__ Count CountBelow(const int32_t* values, Count count, int32_t bound) {
  Count below = 0;
  while (count > 0) {
    const Count half = count >> 1;
    if (values[below + half] < bound) {
      below += half + 1;
      count -= half + 1;
    } else {
      count = half;
    }
  }
  return below;
}

// Combines `value` over aligned groups of `lanes` threads, a power of two. Each gets the result.
template <typename T, typename Combine>
__device__ T LaneReduce(T value, Combine combine, int lanes = kWarpSize,
                        unsigned mask = kWholeWarp) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    uint32_t words[sizeof(T) / sizeof(uint32_t)];
    memcpy(words, &value, sizeof(T));
    for (uint32_t& word : words) word = __shfl_xor_sync(mask, word, distance);
    T other;
    memcpy(&other, words, sizeof(T));
    value = combine(value, other);
  }
  return value;
}

// Combines `value` over a one-dimensional block whose warps are a power of two. Every thread gets
// the result, and the call is a barrier.
template <typename T, typename Combine>
__device__ T BlockReduce(T value, Combine combine) {
  alignas(T) __shared__ char storage[kWarpSize * sizeof(T)];  // shared memory takes no constructors
  T* by_warp = reinterpret_cast<T*>(storage);
  value = LaneReduce(value, combine);
  if (threadIdx.x % kWarpSize == 0) by_warp[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  const auto warps = static_cast<int>(blockDim.x / kWarpSize);
  value = LaneReduce(by_warp[threadIdx.x % warps], combine, warps);
  __syncthreads();
  return value;
}

// The threads along a block's x axis, at most a warp, which share one row pack by pack.
class RowLanes {
 public:
  __device__ RowLanes()
      : mask_((kWholeWarp >> (kWarpSize - blockDim.x)) << (threadIdx.y * blockDim.x % kWarpSize)) {}

  __device__ static int64_t first_col() { return int64_t{threadIdx.x} * Pack::kSize; }

  // Calls `body(col)` for this thread's packs.
  template <typename Body>
  __device__ void ForEachPack(int64_t cols, const Body& body) const {
    for (int64_t col = first_col(); col < cols; col += int64_t{blockDim.x} * Pack::kSize) body(col);
  }

  __device__ float Sum(float value) const {
    return LaneReduce(value, Plus(), static_cast<int>(blockDim.x), mask_);
  }

  // The same in fewer instructions, where all rows that are still at work call it alike.
  __device__ static float SumInStep(float value) {
#pragma unroll
    for (unsigned distance = kWarpSize / 2; distance > 0; distance /= 2) {
      const float other = __shfl_xor_sync(kWholeWarp, value, static_cast<int>(distance));
      if (distance < blockDim.x) value += other;
    }
    return value;
  }

  // The bits of these threads in their warp, and of those of them that come before this one.
  __device__ unsigned mask() const { return mask_; }
  __device__ unsigned earlier() const { return mask_ & ~(mask_ << threadIdx.x); }

 private:
  unsigned mask_;
};

}  // namespace reel::internal
