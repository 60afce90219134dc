// Hopper's warpgroup products, which only code that is built for sm_90a may call.
//
//   wgmma::Begin(sums, a);
//   wgmma::Start<kAsStored, kCount>(sums, a, b);
//   wgmma::Commit();
//   wgmma::Await(sums);
//
// In between, the tensor cores own the registers and read the tiles.
#pragma once

#include "reel/ops/internal/mma/tile.cuh"

namespace reel::internal {

// How the right factor of a product is read from its tile.
enum Reading : bool { kAsStored, kTransposed };

// The sums of 64 x 136 values, laid out as a Fragment is.
struct LongFragment {
  static constexpr int kCols = 136;

  float values[kCols / 8][4];
};

namespace wgmma {

// Keeps the compiler from moving any use of these registers past this point.
__device__ inline void Pin(Fragment& fragment) {
  fragment.ForEach([](float& value, int, int) { asm volatile("" : "+f"(value)::"memory"); });
}
__device__ inline void Pin(Operand& operand) {
  ForEachPair([&](int group, int half) {
    asm volatile("" : "+r"(operand.pairs[group][half])::"memory");
  });
}
__device__ inline void Pin(LongFragment& fragment) {
#pragma unroll
  for (int i = 0; i < LongFragment::kCols / 2; ++i)
    asm volatile("" : "+f"(fragment.values[i / 4][i % 4])::"memory");
}
template <typename T, int kCount>
__device__ void Pin(T (&all)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) Pin(all[i]);
}
template <typename First, typename Second>
__device__ void Pin(First& first, Second& second) {
  Pin(first);
  Pin(second);
}

// Takes the sums and operands that the thread has written since the last products.
template <typename... Registers>
__device__ void Begin(Registers&... registers) {
  (Pin(registers), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Ends a batch of products.
__device__ inline void Commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all but the latest `kPending` batches, and gives back their registers.
template <int kPending = 0, typename... Registers>
__device__ void Await(Registers&... registers) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  (Pin(registers), ...);
}

// Tells wgmma where the part of a tile from (row, col) on lies, and that its neighbour to the right
// is so many tiles further. It counts in chunks.
template <int kTilesToRight = 0, typename Rows>
__device__ uint64_t Describe(const Rows& tile, int row, int col) {
  constexpr uint32_t kEightRows = 8 * Tile::kRowChunks;
  constexpr uint32_t kToRight = kTilesToRight * kSide * Tile::kRowChunks;
  constexpr uint64_t kSwizzled = uint64_t{1} << 62;
  const uint32_t start = (SharedAddress(&tile) & 0x3ffff) / kVectorBytes;
  return kSwizzled | uint64_t{kEightRows} << 32 |
         (start + (kToRight << 16) + (row * kSide + col) / Panel::kChunkCols);
}

// An instruction names each register of its sums, and its other operands are numbered after those.
// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-branch-clone): operands and texts of asm.
#define REEL_TEN(tens)                                                                    \
  "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens \
  "6, %" #tens "7, %" #tens "8, %" #tens "9, "
#define REEL_THIRTY(a, b, c) REEL_TEN(a) REEL_TEN(b) REEL_TEN(c)
#define REEL_SIXTY REEL_THIRTY(, 1, 2) REEL_THIRTY(3, 4, 5)
#define REEL_NAMES_64 REEL_THIRTY(, 1, 2) "%30, %31"
#define REEL_NAMES_128 REEL_SIXTY "%60, %61, %62, %63"
#define REEL_NAMES_136 REEL_NAMES_128 ", %64, %65, %66, %67"
#define REEL_NAMES_256            \
  REEL_SIXTY REEL_THIRTY(6, 7, 8) \
      REEL_THIRTY(9, 10, 11) "%120, %121, %122, %123, %124, %125, %126, %127"
#define REEL_GROUP(v) "+f"(v[0]), "+f"(v[1]), "+f"(v[2]), "+f"(v[3])
#define REEL_GROUPS(v)                                                                      \
  REEL_GROUP(v[0]), REEL_GROUP(v[1]), REEL_GROUP(v[2]), REEL_GROUP(v[3]), REEL_GROUP(v[4]), \
      REEL_GROUP(v[5]), REEL_GROUP(v[6]), REEL_GROUP(v[7])
#define REEL_SUMS_64 REEL_GROUPS(sums[0].values)
#define REEL_SUMS_128 REEL_SUMS_64, REEL_GROUPS(sums[1].values)
#define REEL_SUMS_256 REEL_SUMS_128, REEL_GROUPS(sums[2].values), REEL_GROUPS(sums[3].values)
#define REEL_TEXT(n, type, adds, factors)                                             \
  "{ .reg .pred add; setp.ne.b32 add, " adds                                          \
  ", 0;"                                                                              \
  "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" REEL_NAMES_##n \
      "}, " factors "; }"
#define REEL_WGMMA(n, type, adds, b, down, a0, a1, a2, a3)                                    \
  if constexpr (std::is_same_v<Left, uint64_t>) {                                             \
    asm volatile(REEL_TEXT(n, type, adds, a0 ", " b ", add, 1, 1, 0, " down)                  \
                 : REEL_SUMS_##n                                                              \
                 : "r"(add), "l"(right), "n"(kDepthRunsDown), "l"(left));                     \
  } else {                                                                                    \
    asm volatile(                                                                             \
        REEL_TEXT(n, type, adds, "{" a0 ", " a1 ", " a2 ", " a3 "}, " b ", add, 1, 1, " down) \
        : REEL_SUMS_##n                                                                       \
        : "r"(add), "l"(right), "n"(kDepthRunsDown), "r"(left.x), "r"(left.y), "r"(left.z),   \
          "r"(left.w));                                                                       \
  }

// One instruction, for `kCount` fragments side by side. `left` is a description or four registers.
template <typename T, int kCount, int kDepthRunsDown, typename Left>
__device__ void Issue(Fragment* sums, Left left, uint64_t right, int add) {
  static_assert(kCount == 1 || (std::is_same_v<T, BFloat16> && (kCount == 2 || kCount == 4)));
  if constexpr (std::is_same_v<T, Float16>) {
    REEL_WGMMA(64, "f16", "%32", "%33", "%34", "%35", "%36", "%37", "%38")
  } else if constexpr (kCount == 1) {
    REEL_WGMMA(64, "bf16", "%32", "%33", "%34", "%35", "%36", "%37", "%38")
  } else if constexpr (kCount == 2) {
    REEL_WGMMA(128, "bf16", "%64", "%65", "%66", "%67", "%68", "%69", "%70")
  } else {
    REEL_WGMMA(256, "bf16", "%128", "%129", "%130", "%131", "%132", "%133", "%134")
  }
}

// One instruction of sum += left · rightᵀ, for the first `kCols` of the sums. Both factors are
// descriptions.
template <int kCols, int kLeftRunsDown>
__device__ void Issue(LongFragment& sum, uint64_t left, uint64_t right, int add) {
  static_assert(kCols == 128 || kCols == 136);
  if constexpr (kCols == 128) {
    asm volatile(REEL_TEXT(128, "bf16", "%64", "%65, %66, add, 1, 1, %67, 0")
                 : REEL_GROUPS(sum.values), REEL_GROUPS((sum.values + kGroups))
                 : "r"(add), "l"(left), "l"(right), "n"(kLeftRunsDown));
  } else {
    asm volatile(REEL_TEXT(136, "bf16", "%68", "%69, %70, add, 1, 1, %71, 0")
                 : REEL_GROUPS(sum.values), REEL_GROUPS((sum.values + kGroups)),
                   REEL_GROUP(sum.values[2 * kGroups])
                 : "r"(add), "l"(left), "l"(right), "n"(kLeftRunsDown));
  }
}
// NOLINTEND(bugprone-macro-parentheses, bugprone-branch-clone)

#undef REEL_WGMMA
#undef REEL_TEXT
#undef REEL_SUMS_256
#undef REEL_SUMS_128
#undef REEL_SUMS_64
#undef REEL_GROUPS
#undef REEL_GROUP
#undef REEL_NAMES_256
#undef REEL_NAMES_136
#undef REEL_NAMES_128
#undef REEL_NAMES_64
#undef REEL_SIXTY
#undef REEL_THIRTY
#undef REEL_TEN

// sums = a · b, or with `add` sums += a · b, for `kCount` fragments side by side. `a` is an Operand
// or a Tile. `b` is the first of as many tiles, which lie `kApart` tiles apart, or if they are
// transposed one after another.
template <Reading kReading, int kCount = 1, int kApart = 0, typename T = BFloat16, typename Left>
__device__ void Start(Fragment* sums, const Left& a, const Tile& b, bool add = true) {
  constexpr int kDepthRunsDown = kReading == kAsStored ? 1 : 0;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int depth = step * kStepDepth;
    const uint64_t right =
        kReading == kAsStored ? Describe<kApart>(b, depth, 0) : Describe(b, 0, depth);
    const int keep = add || step > 0 ? 1 : 0;
    if constexpr (std::is_same_v<Left, Tile>) {
      Issue<T, kCount, kDepthRunsDown>(sums, Describe(a, 0, depth), right, keep);
    } else {
      Issue<T, kCount, kDepthRunsDown>(sums, a.Step(step), right, keep);
    }
  }
}

}  // namespace wgmma
}  // namespace reel::internal
