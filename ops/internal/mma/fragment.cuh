// What tensor cores keep in registers.
//
// A team of four warps works on 64 x 64 blocks, and each warp owns 16 of their rows. A thread holds
// parts of two rows, its halves 0 and 1, and shares each of them with three neighbours.
#pragma once

#include "reel/core/internal/reduce.cuh"

namespace reel::internal::mma {

constexpr int kSide = 64;
constexpr int kWarpRows = 16;
constexpr int kTeamThreads = kSide / kWarpRows * kWarpSize;
// One instruction sums over this many columns.
constexpr int kStepDepth = 16;
constexpr int kSteps = kSide / kStepDepth;

__device__ inline int Lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
// The first of this warp's rows in a block.
__device__ inline int WarpRow() {
  return static_cast<int>(threadIdx.x % kTeamThreads / kWarpSize) * kWarpRows;
}
// The shuffle shows the compiler that a whole warp has one value.
__device__ inline int Team() {
  return __shfl_sync(kWholeWarp, static_cast<int>(threadIdx.x / kTeamThreads), 0);
}

// The left factor of a product, in bf16.
struct Operand {
  // Adds this thread's share of each of its rows to `sums[half]`.
  __device__ void AddRowsTo(float (&sums)[2]) const {
    const auto both = [](uint32_t pair) {
      return __uint_as_float(pair << 16) + __uint_as_float(pair & 0xffff0000);
    };
#pragma unroll
    for (const uint4& step : steps) {
      sums[0] += both(step.x) + both(step.z);
      sums[1] += both(step.y) + both(step.w);
    }
  }

  uint4 steps[kSteps];
};

// A block of f32 sums. A thread has two neighbouring columns of each group of eight.
struct Fragment {
  static constexpr int kGroups = kSide / 8;

  __device__ static int Row(int half) { return WarpRow() + Lane() / 4 + 8 * half; }
  __device__ static int Col(int group) { return 8 * group + 2 * (Lane() % 4); }

  // Calls `visit(value, half, col)` for each of this thread's values.
  template <typename Visit>
  __device__ void ForEach(const Visit& visit) {
    ForEachWith(*this,
                [&](float& value, float& /*same*/, int half, int col) { visit(value, half, col); });
  }

  // Calls `visit(value, other's value, half, col)`.
  template <typename Visit>
  __device__ void ForEachWith(Fragment& other, const Visit& visit) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        visit(values[group][i], other.values[group][i], i / 2, Col(group) + i % 2);
    }
  }

  // Sets to `filler` the columns whose bits are set in `hidden[half]`.
  __device__ void Mask(const uint64_t (&hidden)[2], float filler) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint32_t words[] = {static_cast<uint32_t>(hidden[half]) >> Col(0),
                                static_cast<uint32_t>(hidden[half] >> 32) >> Col(0)};
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          if ((words[group / 4] & 1U << (group % 4 * 8 + i)) != 0)
            values[group][2 * half + i] = filler;
        }
      }
    }
  }

  __device__ float2 Pair(int group, int half) const {
    return {values[group][2 * half], values[group][2 * half + 1]};
  }
  __device__ uint32_t RoundedPair(int group, int half) const {
    return NarrowPair<BFloat16>(Pair(group, half).x, Pair(group, half).y);
  }

  __device__ Operand Rounded() const {
    Operand operand;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      operand.steps[step] = {RoundedPair(2 * step, 0), RoundedPair(2 * step, 1),
                             RoundedPair(2 * step + 1, 0), RoundedPair(2 * step + 1, 1)};
    }
    return operand;
  }

  // Into f32 rows that lie `stride` apart.
  __device__ void Store(float* block, int stride) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int group = 0; group < kGroups; ++group)
        *reinterpret_cast<float2*>(block + Row(half) * stride + Col(group)) = Pair(group, half);
    }
  }

  float values[kGroups][4];
};

// Multiplies this thread's rows of fragments that lie side by side.
template <int kCount>
__device__ void ScaleRows(Fragment (&fragments)[kCount], const float (&factors)[2]) {
#pragma unroll
  for (Fragment& fragment : fragments)
    fragment.ForEach([&](float& value, int half, int) { value *= factors[half]; });
}

// Combines `value` over the four threads that share a row.
template <typename Combine>
__device__ float RowReduce(float value, Combine combine) {
  return LaneReduce(value, combine, 4);
}

// The bits of columns [begin, end), which may reach beyond a block on either side.
__device__ inline uint64_t ColumnBits(int begin, int end) {
  const auto from = [](int col) { return col >= kSide ? 0 : ~uint64_t{0} << std::max(col, 0); };
  return from(begin) & ~from(end);
}

}  // namespace reel::internal::mma
