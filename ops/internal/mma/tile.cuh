// What tensor cores keep in shared memory, and how it gets there and back.
#pragma once

#include "reel/core/internal/cuda_context.h"
#include "reel/ops/internal/mma/fragment.cuh"
#include "reel/ops/internal/mma/panel.h"

namespace reel::internal {

// The 16 bytes that a thread moves at a time.
using Chunk = Vector<BFloat16, Panel::kChunkCols>;

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// kSomeGpus is for a kernel whose caller asks the context first, and has another way for the rest.
enum RunsOn : bool { kAllGpus, kSomeGpus };

// The block's dynamic shared memory. Kernels that hold tiles have no other.
template <typename Shared, RunsOn kRunsOn = kAllGpus>
__device__ Shared& DynamicShared() {
  static_assert(kRunsOn == kSomeGpus || sizeof(Shared) <= kLeastSharedBytes,
                "not every GPU has this much shared memory");
  extern __shared__ __align__(1024) char tile_memory[];
  return *reinterpret_cast<Shared*>(tile_memory);
}

// Starts copying 16 bytes into shared memory, or zeros if the source is not `inside` its tensor.
__device__ inline void StartCopy(void* target, const void* source, bool inside = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(target)),
               "l"(source), "r"(inside ? kVectorBytes : 0)
               : "memory");
}

// The same for one value of 4 or 8 bytes.
template <typename T>
__device__ void StartCopyOf(T& target, const T* source, bool inside = true) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(SharedAddress(&target)),
               "l"(source), "n"(sizeof(T)), "r"(inside ? int{sizeof(T)} : 0)
               : "memory");
}

__device__ inline void PrefetchToL2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Ends a batch of this thread's copies.
__device__ inline void CommitLoads() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// A barrier for the block's `kThreads`, which its teams may reach at different places in the code.
// After it, tensor cores see all but the latest `kPending` batches, and all that threads stored.
template <int kThreads, int kPending = 0>
__device__ void AwaitLoads() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  asm volatile("barrier.sync 1, %0;" ::"n"(kThreads) : "memory");
}

// 64 x 64 values of 16 bits. Row r holds its chunk c in place c ^ (r % 8), which spreads a column
// over all banks and is the layout that wgmma calls the 128-byte swizzle.
class alignas(1024) Tile {
 public:
  static constexpr int kRowChunks = kSide / Panel::kChunkCols;

  // `col` is a multiple of a chunk's width.
  __device__ BFloat16* At(int row, int col) { return values_ + Offset(row, col); }
  __device__ const BFloat16* At(int row, int col) const { return values_ + Offset(row, col); }

  // The block's `kThreads` start copying the corner of a panel, with zeros beyond its edges. Row r
  // of the tile is the panel's `source_of(r)`.
  template <int kThreads, typename SourceOf>
  __device__ void StartLoad(const Panel& panel, const SourceOf& source_of) {
    constexpr int kRowsAtOnce = kThreads / kRowChunks;
    const auto first = static_cast<int>(threadIdx.x / kRowChunks);
    const auto col = static_cast<int>(threadIdx.x % kRowChunks) * Panel::kChunkCols;
    BFloat16* target = At(first, col);
#pragma unroll
    for (int below = 0; below < kSide; below += kRowsAtOnce) {
      const int row = source_of(first + below);
      StartCopy(target + below * kSide, panel.Near(row, col), panel.Contains(row, col));
    }
  }

  template <int kThreads>
  __device__ void StartLoad(const Panel& panel) {
    StartLoad<kThreads>(panel, [](int row) { return row; });
  }

  // A warp writes its rows of `block` to the corner of a panel. Passing them through its own rows
  // of this tile, which no other warp may be using, widens the stores to whole lines.
  __device__ void StoreVia(const Operand& block, const Panel& panel, Reuse reuse = Reuse::kLikely) {
    PassOut(block, [&](int row, int col, int /*turn*/, const Chunk& chunk) {
      if (panel.Contains(row, col)) chunk.Store(panel.Near(row, col), reuse);
    });
  }

  // The same, times `slopes` if there are any.
  __device__ void StoreVia(const Operand& block, const Panel& panel, const Panel& slopes) {
    if (!slopes) {
      StoreVia(block, panel);
      return;
    }
    Chunk factors[kTurns] = {};
    ForEachOfWarp([&](int row, int col, int turn) {
      if (panel.Contains(row, col))
        factors[turn] = Chunk::Load(slopes.Near(row, col), Reuse::kNone);
    });
    PassOut(block, [&](int row, int col, int turn, const Chunk& chunk) {
      if (panel.Contains(row, col))
        (chunk * factors[turn]).Store(panel.Near(row, col), Reuse::kLikely);
    });
  }

  // A team brings the corner of a panel, if there is one, as far as L2.
  __device__ static void Prefetch(const Panel& panel) {
    const auto row = static_cast<int>(threadIdx.x % kTeamThreads / 2);
    const int col = static_cast<int>(threadIdx.x % 2) * kSide / 2;
    if (panel && panel.Contains(row, col)) PrefetchToL2(panel.Near(row, col));
  }

  // A warp's rows, or those so many `below` them. The last row stands in for any further ones.
  __device__ Operand AsOperand(int below = 0) const { return AsOperand(below, true, nullptr); }

  // Each thread names row OperandRow() of the result. If it is not `kept`, it is read from `zeros`.
  __device__ static int OperandRow() { return WarpRow() + Lane() % 16; }
  __device__ Operand AsOperand(int below, bool kept, const void* zeros) const {
    const int row = std::min(OperandRow() + below, kSide - 1);
    Operand operand;
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
      operand.SetStep(step, Blocks(kept ? At(row, step * kStepDepth + Lane() / 16 * 8) : zeros));
    return operand;
  }

  __device__ Fragment Get() const { return Fragment::Of(AsOperand()); }

  // Column `depth + within` of the result is at `source(depth, within, col)`, where `depth` is a
  // constant multiple of 16. By default that is in this tile.
  template <typename Source>
  __device__ static Operand TransposedAsOperand(const Source& source) {
    Operand operand;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      operand.SetStep(step, TransposedBlocks(source(step * kStepDepth, Lane() % 8 + Lane() / 16 * 8,
                                                    WarpRow() + Lane() / 8 % 2 * 8)));
    }
    return operand;
  }
  __device__ Operand TransposedAsOperand() const {
    return TransposedAsOperand(
        [&](int depth, int within, int col) { return At(depth + within, col); });
  }

  // Four 8 x 8 blocks. Lanes 8b to 8b + 7 name the rows of block b.
  __device__ static uint4 Blocks(const void* row) {
    uint4 blocks;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(blocks.x), "=r"(blocks.y), "=r"(blocks.z), "=r"(blocks.w)
                 : "r"(SharedAddress(row))
                 : "memory");
    return blocks;
  }

  __device__ static uint4 TransposedBlocks(const void* row) {
    uint4 blocks;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(blocks.x), "=r"(blocks.y), "=r"(blocks.z), "=r"(blocks.w)
                 : "r"(SharedAddress(row))
                 : "memory");
    return blocks;
  }

 private:
  // A warp moves its rows in so many turns, a chunk for each thread.
  static constexpr int kTurns = kWarpRows * kRowChunks / kWarpSize;

  template <typename Visit>
  __device__ static void ForEachOfWarp(const Visit& visit) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      visit(WarpRow() + turn * (kWarpRows / kTurns) + Lane() / kRowChunks,
            Lane() % kRowChunks * Panel::kChunkCols, turn);
    }
  }

  template <typename Store>
  __device__ void PassOut(const Operand& block, const Store& store) {
    __syncwarp();
    Put(block);
    __syncwarp();
    ForEachOfWarp(
        [&](int row, int col, int turn) { store(row, col, turn, Chunk::Load(At(row, col))); });
  }

  __device__ void Put(const Operand& block) {
#if __CUDA_ARCH__ >= 900
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const uint4 words = block.Step(step);
      asm volatile(
          "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
              SharedAddress(At(WarpRow() + Lane() % 16, step * kStepDepth + Lane() / 16 * 8))),
          "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
          : "memory");
    }
#else
    ForEachPair([&](int group, int half) {
      reinterpret_cast<uint32_t*>(At(Fragment::Row(half), 8 * group))[Lane() % 4] =
          block.pairs[group][half];
    });
#endif
  }

  __device__ static int Offset(int row, int col) { return row * kSide + (col ^ (row & 7) * 8); }

  BFloat16 values_[kSide * kSide];
};

// Tiles that lie side by side.
template <int kThreads, int kCount>
__device__ void StartLoadTiles(Tile (&tiles)[kCount], const Panel& panel) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) tiles[i].template StartLoad<kThreads>(panel.From(0, i * kSide));
}

constexpr int kMostRowTiles = 4;

// Calls `body.operator()<tiles>()` with the number of tiles that hold a row of `cols` values.
template <typename Body>
void WithRowTiles(int64_t cols, const Body& body) {
  if (cols <= kSide) {
    body.template operator()<1>();
  } else if (cols <= 2 * kSide) {
    body.template operator()<2>();
  } else {
    body.template operator()<kMostRowTiles>();
  }
}

}  // namespace reel::internal
