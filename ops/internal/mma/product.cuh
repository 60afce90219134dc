// Products of 64 x 64 blocks by a whole team: wgmma in code built for sm_90a, else mma.sync.
//
//   BeginProducts(sum, a);
//   StartProduct<kAsStored>(sum, a, b);
//   FinishProducts(sum);
//
// In between, the tensor cores own the registers and read the tiles.
#pragma once

#include "reel/ops/internal/mma/wgmma.cuh"

namespace reel::internal {

// sum [16, 8] += a [16, 16] · b [16, 8].
template <typename T = BFloat16>
__device__ void MultiplyAdd(float (&sum)[4], uint4 a, uint32_t b_top, uint32_t b_bottom) {
#define REEL_MMA(type)                                                  \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
      ".f32 "                                                           \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])          \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_top), "r"(b_bottom))
  // NOLINTNEXTLINE(bugprone-branch-clone): the texts differ.
  if constexpr (std::is_same_v<T, Float16>) {
    REEL_MMA("f16");
  } else {
    REEL_MMA("bf16");
  }
#undef REEL_MMA
}

// The sums of a warp's rows, for which tensor cores need a tenth of the instructions.
class RowTotals {
 public:
  __device__ void Add(const Operand& rows) {
    constexpr uint32_t kOnes = 0x3f803f80;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) MultiplyAdd(sums_, rows.Step(step), kOnes, kOnes);
  }

  __device__ float operator[](int half) const { return sums_[2 * half]; }

 private:
  float sums_[4] = {};
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// Takes the sums and operands that the thread has written since the last products.
template <typename... Registers>
__device__ void BeginProducts(Registers&... registers) {
  wgmma::Begin(registers...);
}

template <typename... Sums>
__device__ void FinishProducts(Sums&... sums) {
  wgmma::Commit();
  wgmma::Await(sums...);
}

// sum = a · b, or with `add` sum += a · b. `a` is an Operand or a Tile, and both hold values of T.
template <Reading kReading, typename T = BFloat16, typename Left>
__device__ void StartProduct(Fragment& sum, const Left& a, const Tile& b, bool add = true) {
  wgmma::Start<kReading, 1, 0, T>(&sum, a, b, add);
}

#else  // The same calls, each of which finishes before it returns.

template <typename... Registers>
__device__ void BeginProducts(Registers&... /*registers*/) {}

template <typename... Sums>
__device__ void FinishProducts(Sums&... /*sums*/) {}

template <Reading kReading, typename T = BFloat16>
__device__ void StartProduct(Fragment& sum, const Operand& a, const Tile& b, bool add = true) {
  if (!add) sum = {};
  const int lane = Lane();
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int depth = step * kStepDepth;
#pragma unroll
    for (int col = 0; col < kSide; col += 16) {
      const uint4 right =
          kReading == kAsStored
              ? Tile::TransposedBlocks(b.At(depth + lane % 16, col + lane / 16 * 8))
              : Tile::Blocks(b.At(col + lane % 8 + lane / 16 * 8, depth + lane / 8 % 2 * 8));
      MultiplyAdd<T>(sum.values[col / 8], a.Step(step), right.x, right.y);
      MultiplyAdd<T>(sum.values[col / 8 + 1], a.Step(step), right.z, right.w);
    }
  }
}

template <Reading kReading, typename T = BFloat16>
__device__ void StartProduct(Fragment& sum, const Tile& a, const Tile& b, bool add = true) {
  StartProduct<kReading, T>(sum, a.AsOperand(), b, add);
}

#endif

// The two products of blocks that lie side by side. scores = a · bᵀ:
template <typename T = BFloat16, typename Left, int kCount>
__device__ void StartScores(Fragment& scores, const Left (&a)[kCount], const Tile (&b)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) StartProduct<kTransposed, T>(scores, a[i], b[i], i > 0);
}

// sums += weights · b:
template <typename T = BFloat16, typename Left, int kCount>
__device__ void StartWeightedSums(Fragment (&sums)[kCount], const Left& weights,
                                  const Tile (&b)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) StartProduct<kAsStored, T>(sums[i], weights, b[i]);
}

}  // namespace reel::internal
