// The launches that CUDA kernels are written with. Their sizes depend on shapes alone, never on
// contents, so any of them can be captured in a graph.
#pragma once

#include <algorithm>
#include <bit>
#include <type_traits>

#include "reel/core/internal/grid.h"
#include "reel/core/internal/pack.cuh"
#include "reel/core/internal/reduce.cuh"

namespace reel::internal {

// Queues `kernel` on the context's stream. An empty grid is no work, rather than an error.
template <typename... Parameters>
void Launch(CudaContext& context, void (*kernel)(Parameters...), const Grid& grid,
            std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {static_cast<void*>(&arguments)...};
  LaunchUntyped(context, reinterpret_cast<const void*>(kernel), grid, addresses);
}

// A kernel's argument comes through the constant cache, and each line that it misses there holds up
// a whole block. This touches them, to no effect.
template <typename Body>
__device__ void WarmArgument(const Body& body) {
  constexpr int kLineWords = 16;
  constexpr int kWords = std::min<int>(sizeof(Body) / sizeof(uint32_t), 12 * kLineWords);
  const auto* words = reinterpret_cast<const uint32_t*>(&body);
  uint32_t mixed = words[kWords - 1];
#pragma unroll
  for (int i = 0; i < kWords - 1; i += kLineWords) mixed += words[i];
  if (mixed == 0x9e3779b9) __nanosleep(0);
}

template <int kMostThreads, int kResident, typename Body>
__global__ void __launch_bounds__(kMostThreads, kResident)
    BlockKernel(const __grid_constant__ Body body) {
  if constexpr (requires { body.Prepare(); }) body.Prepare();
#if __CUDA_ARCH__ >= 900
  if constexpr (kResident > 0) WarmArgument(body);
  asm volatile("griddepcontrol.wait;" ::: "memory");
  // Beside blocks that each fill a multiprocessor, the next kernel would crowd into the few left.
  if (kResident != 1) asm volatile("griddepcontrol.launch_dependents;");
#endif
  body();
}

// Every thread of a grid calls `body()`. From Hopper on, the blocks are placed early and wait there
// for the previous kernel, which hides much of the time that a launch takes. A body may have a
// `Prepare()` to call meanwhile, which must not touch any tensor. `kResident`, if given, is how
// many blocks must fit in the registers of one multiprocessor.
template <int kMostThreads = kBlockThreads, int kResident = 0, typename Body>
void ForEachBlock(CudaContext& context, Grid grid, const Body& body) {
  grid.early = context.launches_early();
  Launch(context, BlockKernel<kMostThreads, kResident, Body>, grid, body);
}

template <typename Body>
struct IndexBlock {
  __device__ void operator()() const {
    const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (index < count) body(index);
  }

  int64_t count;
  Body body;
};

// One thread calls `body(index)` for each index in [0, count).
template <typename Body>
void ForEachIndex(CudaContext& context, int64_t count, const Body& body) {
  ForEachBlock(context, {.x = CeilDiv(count, kBlockThreads)}, IndexBlock<Body>{count, body});
}

// A block with `wanted` threads along x, or else `most`, and the rest along y.
inline dim3 ThreadsAcross(int64_t wanted, int most) {
  const unsigned lanes = std::bit_ceil(static_cast<unsigned>(std::clamp<int64_t>(wanted, 1, most)));
  return {lanes, kBlockThreads / lanes};
}

// A thread's share of a matrix.
struct Patch {
  int rows = 1;
  int cols = 1;
  // How many may lie side by side in a block. Fewer make the block taller.
  int most_across = kBlockThreads;
};

template <typename Body>
struct PatchBlock {
  __device__ void operator()() const {
    const int64_t row = (int64_t{blockIdx.x / strips} * blockDim.y + threadIdx.y) * patch.rows;
    const int64_t col = (int64_t{blockIdx.x % strips} * blockDim.x + threadIdx.x) * patch.cols;
    if (row < rows && col < cols) body(row, col);
  }

  int64_t rows;
  int64_t cols;
  Patch patch;
  unsigned strips;
  Body body;
};

// One thread calls `body(row, col)` with the first element of each patch of a matrix. Blocks follow
// the order of memory.
template <typename Body>
void ForEachPatch(CudaContext& context, int64_t rows, int64_t cols, Patch patch, const Body& body) {
  const dim3 threads = ThreadsAcross(CeilDiv(cols, patch.cols), patch.most_across);
  const int64_t strips = CeilDiv(cols, int64_t{threads.x} * patch.cols);
  const int64_t blocks = CeilDiv(rows, int64_t{threads.y} * patch.rows) * strips;
  ForEachBlock(context, {.x = blocks, .threads = threads},
               PatchBlock<Body>{rows, cols, patch, static_cast<unsigned>(strips), body});
}

// The same for each pack.
template <typename Body>
void ForEachPack(CudaContext& context, const Extent& extent, const Body& body) {
  ForEachPatch(context, extent.rows, extent.cols, {.cols = Pack::kSize}, body);
}

template <typename Body>
struct RowBlock {
  __device__ void operator()() const {
    const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
    if (row < rows) body(row, RowLanes());
  }

  int64_t rows;
  Body body;
};

// `lanes` threads, rounded up to a power of two and at most a warp, call `body(row, lanes)`
// together for each row.
template <typename Body>
void ForEachRowWith(CudaContext& context, int64_t rows, int64_t lanes, const Body& body) {
  const dim3 threads = ThreadsAcross(lanes, kWarpSize);
  ForEachBlock(context, {.x = CeilDiv(rows, threads.y), .threads = threads},
               RowBlock<Body>{rows, body});
}

// The same with a thread for each pack.
template <typename Body>
void ForEachRow(CudaContext& context, int64_t rows, int64_t cols, const Body& body) {
  ForEachRowWith(context, rows, CeilDiv(cols, Pack::kSize), body);
}

}  // namespace reel::internal
