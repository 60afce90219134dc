// What tensor cores keep in registers.
//
// A team of four warps works on 64 x 64 blocks, and each warp owns 16 of their rows. A thread holds
// parts of two rows, its halves 0 and 1, and shares each of them with three neighbours.
#pragma once

#include "reel/core/internal/reduce.cuh"

namespace reel::internal {

constexpr int kSide = 64;
constexpr int kWarpRows = 16;
constexpr int kTeamThreads = kSide / kWarpRows * kWarpSize;
// One instruction sums over this many columns.
constexpr int kStepDepth = 16;
constexpr int kSteps = kSide / kStepDepth;
// A thread has two neighbouring columns of each group of eight.
constexpr int kGroups = kSide / 8;

__device__ inline int Lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
// The first of this warp's rows in a block.
__device__ inline int WarpRow() {
  return static_cast<int>(threadIdx.x % kTeamThreads / kWarpSize) * kWarpRows;
}
// Shows the compiler that a whole warp has one value.
__device__ inline int Uniform(int value) { return __shfl_sync(kWholeWarp, value, 0); }
__device__ inline int Team() { return Uniform(static_cast<int>(threadIdx.x / kTeamThreads)); }

// Calls `visit(group, half)` for each pair of values that a thread has.
template <typename Visit>
__device__ void ForEachPair(const Visit& visit) {
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    visit(group, 0);
    visit(group, 1);
  }
}

template <typename T = BFloat16>
__device__ float2 WidenPair(uint32_t pair) {
  if constexpr (std::is_same_v<T, Float16>) {
    return __half22float2(*reinterpret_cast<const __half2*>(&pair));
  } else {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
  }
}

// Calls `body.operator()<T>()`, with T being Float16 or BFloat16 as `tensor` has it.
template <typename Body>
void WithHalfType(const Tensor& tensor, const Body& body) {
  if (tensor.dtype() == DType::kF16) {
    body.template operator()<Float16>();
  } else {
    body.template operator()<BFloat16>();
  }
}

// A block in 16 bits, as the left factor of a product takes it.
struct Operand {
  // What one instruction takes.
  __device__ uint4 Step(int step) const {
    return {pairs[2 * step][0], pairs[2 * step][1], pairs[2 * step + 1][0], pairs[2 * step + 1][1]};
  }
  __device__ void SetStep(int step, uint4 words) {
    pairs[2 * step][0] = words.x;
    pairs[2 * step][1] = words.y;
    pairs[2 * step + 1][0] = words.z;
    pairs[2 * step + 1][1] = words.w;
  }

  // Element by element.
  __device__ Operand operator*(const Operand& other) const {
    Operand product;
    ForEachPair([&](int group, int half) {
      product.pairs[group][half] = MultiplyPairs(pairs[group][half], other.pairs[group][half]);
    });
    return product;
  }

  uint32_t pairs[kGroups][2];
};

// A block in f32, as a product leaves it.
struct Fragment {
  template <typename T = BFloat16>
  __device__ static Fragment Of(const Operand& operand) {
    Fragment fragment;
    ForEachPair([&](int group, int half) {
      const float2 pair = WidenPair<T>(operand.pairs[group][half]);
      fragment.values[group][2 * half] = pair.x;
      fragment.values[group][2 * half + 1] = pair.y;
    });
    return fragment;
  }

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

  // Calls `visit(value in half 0, value in half 1, col)` for each of this thread's columns.
  template <typename Visit>
  __device__ void ForEachColumn(const Visit& visit) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
#pragma unroll
      for (int i = 0; i < 2; ++i) visit(values[group][i], values[group][2 + i], Col(group) + i);
    }
  }

  // Sets to `filler` the columns whose bits are set in `hidden[half]`.
  __device__ void Mask(const uint64_t (&hidden)[2], float filler) {
    // With the thread's own bits in one word, an instruction turns a byte of them into predicates.
    uint32_t bits = 0;
#pragma unroll
    for (int word = 0; word < 4; ++word)
      bits |= (static_cast<uint32_t>(hidden[word / 2] >> word % 2 * 32) >> Col(0) & 0x03030303)
              << 2 * word;
    asm("" : "+r"(bits));
#pragma unroll
    for (int bit = 0; bit < 32; ++bit) {
      const int word = bit % 8 / 2;
      if ((bits & 1U << bit) != 0) values[word % 2 * 4 + bit / 8][word / 2 * 2 + bit % 2] = filler;
    }
  }

  // Sets to `filler` the columns from `col` on, a multiple of 8.
  __device__ void MaskFrom(int col, float filler) {
    if (col >= kSide) return;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
#pragma unroll
      for (float& value : values[group]) value = 8 * group < col ? value : filler;
    }
  }

  // Element by element.
  __device__ void operator+=(Fragment other) {
    ForEachWith(other, [](float& value, float term, int, int) { value += term; });
  }
  __device__ void operator*=(Fragment other) {
    ForEachWith(other, [](float& value, float factor, int, int) { value *= factor; });
  }
  __device__ void AddProducts(const Operand& a, const Fragment& b) {
    ForEachPair([&](int group, int half) {
      const float2 left = WidenPair(a.pairs[group][half]);
      const float2 right = b.Pair(group, half);
      values[group][2 * half] = fmaf(left.x, right.x, values[group][2 * half]);
      values[group][2 * half + 1] = fmaf(left.y, right.y, values[group][2 * half + 1]);
    });
  }

  __device__ float2 Pair(int group, int half) const {
    return {values[group][2 * half], values[group][2 * half + 1]};
  }

  template <typename T = BFloat16>
  __device__ Operand Rounded() const {
    Operand operand;
    ForEachPair([&](int group, int half) {
      operand.pairs[group][half] = NarrowPair<T>(Pair(group, half).x, Pair(group, half).y);
    });
    return operand;
  }

  // Into f32 rows that lie `stride` apart.
  __device__ void Store(float* block, int stride) const {
    ForEachPair([&](int group, int half) {
      *reinterpret_cast<float2*>(block + Row(half) * stride + Col(group)) = Pair(group, half);
    });
  }

  float values[kGroups][4];
};

// Multiplies this thread's rows of fragments that lie side by side.
template <int kCount>
__device__ void ScaleRows(Fragment (&fragments)[kCount], const float (&factors)[2]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    fragments[i].ForEach([&](float& value, int half, int) { value *= factors[half]; });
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

}  // namespace reel::internal
