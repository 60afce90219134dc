// Products of 64 x 64 blocks by a whole team: wgmma in code built for sm_90a, else mma.sync.
//
//   BeginProducts(sum, a);
//   StartProduct<kAsStored>(sum, a, b);
//   FinishProducts(sum);
//
// In between, the tensor cores own the registers and read the tiles.
#pragma once

#include "reel/ops/internal/mma/tile.cuh"

namespace reel::internal {

// How the right factor is read from its tile.
enum Reading : bool { kAsStored, kTransposed };

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// Keeps the compiler from moving any use of these registers past this point.
__device__ inline void Pin(Fragment& fragment) {
  fragment.ForEach([](float& value, int, int) { asm volatile("" : "+f"(value)::"memory"); });
}
__device__ inline void Pin(Operand& operand) {
  ForEachPair([&](int group, int half) {
    asm volatile("" : "+r"(operand.pairs[group][half])::"memory");
  });
}
template <typename T, int kCount>
__device__ void Pin(T (&all)[kCount]) {
#pragma unroll
  for (T& one : all) Pin(one);
}

// Takes the sums and operands that the thread has written since the last products.
template <typename... Registers>
__device__ void BeginProducts(Registers&... registers) {
  (Pin(registers), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

template <typename... Sums>
__device__ void FinishProducts(Sums&... sums) {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  (Pin(sums), ...);
}

// Tells wgmma where the part of a tile from (row, col) on lies. It counts in chunks.
__device__ inline uint64_t Describe(const Tile& tile, int row, int col) {
  constexpr uint32_t kEightRows = 8 * Tile::kRowChunks;
  constexpr uint64_t kSwizzled = uint64_t{1} << 62;
  const uint32_t start = (SharedAddress(&tile) & 0x3ffff) / kVectorBytes;
  return kSwizzled | uint64_t{kEightRows} << 32 | (start + (row * kSide + col) / Panel::kChunkCols);
}

#define REEL_WGMMA(factors)                                                                   \
  "{ .reg .pred add; setp.ne.b32 add, %32, 0;"                                                \
  "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "                                     \
  "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "                   \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, " factors \
  "; }"
#define REEL_GROUP(v) "+f"(v[0]), "+f"(v[1]), "+f"(v[2]), "+f"(v[3])
#define REEL_SUMS(v)                                                                        \
  REEL_GROUP(v[0]), REEL_GROUP(v[1]), REEL_GROUP(v[2]), REEL_GROUP(v[3]), REEL_GROUP(v[4]), \
      REEL_GROUP(v[5]), REEL_GROUP(v[6]), REEL_GROUP(v[7])

// sum = a · b, or with `add` sum += a · b. `a` is an Operand or a Tile.
template <Reading kReading, typename Left>
__device__ void StartProduct(Fragment& sum, const Left& a, const Tile& b, bool add = true) {
  constexpr int kDepthRunsDown = kReading == kAsStored ? 1 : 0;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int depth = step * kStepDepth;
    const uint64_t right = kReading == kAsStored ? Describe(b, depth, 0) : Describe(b, 0, depth);
    const int keep = add || step > 0 ? 1 : 0;
    if constexpr (std::is_same_v<Left, Tile>) {
      asm volatile(REEL_WGMMA("%35, %33, add, 1, 1, 0, %34")
                   : REEL_SUMS(sum.values)
                   : "r"(keep), "l"(right), "n"(kDepthRunsDown), "l"(Describe(a, 0, depth)));
    } else {
      const uint4 left = a.Step(step);
      asm volatile(REEL_WGMMA("{%35, %36, %37, %38}, %33, add, 1, 1, %34")
                   : REEL_SUMS(sum.values)
                   : "r"(keep), "l"(right), "n"(kDepthRunsDown), "r"(left.x), "r"(left.y),
                     "r"(left.z), "r"(left.w));
    }
  }
}

#undef REEL_SUMS
#undef REEL_GROUP
#undef REEL_WGMMA

#else  // The same calls, each of which finishes before it returns.

template <typename... Registers>
__device__ void BeginProducts(Registers&... /*registers*/) {}

template <typename... Sums>
__device__ void FinishProducts(Sums&... /*sums*/) {}

// sum [16, 8] += a [16, 16] · b [16, 8].
__device__ inline void MultiplyAdd(float (&sum)[4], uint4 a, uint32_t b_top, uint32_t b_bottom) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_top), "r"(b_bottom));
}

template <Reading kReading>
__device__ void StartProduct(Fragment& sum, const Operand& a, const Tile& b, bool add = true) {
  if (!add) sum = {};
  const int lane = Lane();
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int depth = step * kStepDepth;
#pragma unroll
    for (int col = 0; col < kSide; col += 16) {
      const uint4 right = kReading == kAsStored
                              ? b.TransposedBlocks(depth + lane % 16, col + lane / 16 * 8)
                              : b.Blocks(col + lane % 8 + lane / 16 * 8, depth + lane / 8 % 2 * 8);
      MultiplyAdd(sum.values[col / 8], a.Step(step), right.x, right.y);
      MultiplyAdd(sum.values[col / 8 + 1], a.Step(step), right.z, right.w);
    }
  }
}

template <Reading kReading>
__device__ void StartProduct(Fragment& sum, const Tile& a, const Tile& b, bool add = true) {
  StartProduct<kReading>(sum, a.AsOperand(), b, add);
}

#endif

// The two products of blocks that lie side by side. scores = a · bᵀ:
template <typename Left, int kCount>
__device__ void StartScores(Fragment& scores, const Left (&a)[kCount], const Tile (&b)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) StartProduct<kTransposed>(scores, a[i], b[i], i > 0);
}

// sums += weights · b:
template <typename Left, int kCount>
__device__ void StartWeightedSums(Fragment (&sums)[kCount], const Left& weights,
                                  const Tile (&b)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) StartProduct<kAsStored>(sums[i], weights, b[i]);
}

}  // namespace reel::internal
