// The launches that CUDA kernels are written with. Their sizes depend on shapes alone, never on
// contents, so any of them can be captured in a graph.
#pragma once

#include <algorithm>
#include <bit>

#include "reel/core/internal/cuda_check.h"
#include "reel/core/internal/cuda_context.h"
#include "reel/core/internal/pack.cuh"
#include "reel/core/internal/reduce.cuh"

namespace reel::internal {

constexpr int kBlockThreads = 256;

struct Grid {
  int64_t x = 1;
  int64_t y = 1;
  dim3 threads = kBlockThreads;
  int shared_bytes = 0;
};

// Queues `kernel` on the context's stream. An empty grid is no work, rather than an error.
template <typename... Parameters, typename... Arguments>
void Launch(CudaContext& context, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  constexpr int kDefaultSharedBytes = 48 << 10;
  if (grid.x == 0 || grid.y == 0) return;
  Require(grid.x <= INT32_MAX, "CUDA", "a grid of ", grid.x, " blocks is too large");
  if (grid.shared_bytes > kDefaultSharedBytes) {
    Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               grid.shared_bytes),
          "reserving shared memory");
  }
  const dim3 blocks(grid.x, grid.y);
  kernel<<<blocks, grid.threads, grid.shared_bytes, context.stream()>>>(arguments...);
  Check(cudaGetLastError(), "a launch");
}

// A block with threads enough along x for the packs of a row, up to `most`, and rows along y.
inline dim3 ThreadsForRows(int64_t cols, int most) {
  const auto packs =
      static_cast<unsigned>(std::clamp<int64_t>(CeilDiv(cols, Pack::kSize), 1, most));
  const unsigned lanes = std::bit_ceil(packs);
  return {lanes, kBlockThreads / lanes};
}

template <typename Body>
__global__ void __launch_bounds__(kBlockThreads) IndexKernel(int64_t count, Body body) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) body(index);
}

// One thread calls `body(index)` for each index in [0, count).
template <typename Body>
void ForEachIndex(CudaContext& context, int64_t count, const Body& body) {
  Launch(context, IndexKernel<Body>, {.x = CeilDiv(count, kBlockThreads)}, count, body);
}

template <typename Body>
__global__ void __launch_bounds__(kBlockThreads) PackKernel(int64_t rows, int64_t cols, Body body) {
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  const int64_t step = int64_t{gridDim.y} * blockDim.x * Pack::kSize;
  for (int64_t col = (int64_t{blockIdx.y} * blockDim.x + threadIdx.x) * Pack::kSize; col < cols;
       col += step) {
    body(row, col);
  }
}

// One thread calls `body(row, col)` for each pack of a matrix.
template <typename Body>
void ForEachPack(CudaContext& context, int64_t rows, int64_t cols, const Body& body) {
  constexpr int64_t kMostStrips = 65535;
  const dim3 threads = ThreadsForRows(cols, kBlockThreads);
  const int64_t strips = std::min(CeilDiv(cols, int64_t{threads.x} * Pack::kSize), kMostStrips);
  Launch(context, PackKernel<Body>, {CeilDiv(rows, threads.y), strips, threads}, rows, cols, body);
}

template <typename Body>
void ForEachPack(CudaContext& context, const Extent& extent, const Body& body) {
  ForEachPack(context, extent.rows, extent.cols, body);
}

template <typename Body>
__global__ void __launch_bounds__(kBlockThreads) RowKernel(int64_t rows, Body body) {
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row < rows) body(row, RowLanes());
}

// Up to a warp of threads call `body(row, lanes)` together for each row.
template <typename Body>
void ForEachRow(CudaContext& context, int64_t rows, int64_t cols, const Body& body) {
  const dim3 threads = ThreadsForRows(cols, kWarpSize);
  Launch(context, RowKernel<Body>, {.x = CeilDiv(rows, threads.y), .threads = threads}, rows, body);
}

}  // namespace reel::internal
