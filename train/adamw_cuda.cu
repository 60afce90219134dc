// A thread updates one pack. Bound by memory.
#include "reel/core/internal/launch.cuh"
#include "reel/train/adamw_kernels.h"

namespace reel::internal {

void Tick(CudaContext& context, const AdamWClock& clock) { ForEachIndex(context, 1, clock); }

void Update(CudaContext& context, const AdamWStep* step, const AdamWBuffers& buffers) {
  const FloatMatrix values(buffers.values);
  const FloatMatrix gradients(buffers.gradients);
  const FloatMatrix means(buffers.means);
  const FloatMatrix squares(buffers.squares);
  const int64_t decayed = buffers.decayed;
  ForEachPack(context, values, [=] __device__(int64_t row, int64_t col) {
    const Pack gradient = gradients.Load(row, col);
    Pack mean = means.Load(row, col);
    Pack square = squares.Load(row, col);
    Pack value = values.Load(row, col);
#pragma unroll
    for (int i = 0; i < Pack::kSize; ++i)
      step->Update(col + i < decayed, gradient[i], mean[i], square[i], value[i]);
    means.Store(row, col, mean);
    squares.Store(row, col, square);
    values.Store(row, col, value);
  });
}

}  // namespace reel::internal
