// A thread updates one pack, or with a warp one row of a table. Bound by memory.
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

void ReadRows(CudaContext& context, const TableRows& rows, const Tensor& out) {
  const Matrix<float> to(out);
  ForEachRowWith(context, rows.count, to.cols, [=] __device__(int64_t place, RowLanes) {
    const int64_t id = rows.IdAt(place);
    const float kept = id < 0 ? 0 : rows.Kept(id);
#pragma unroll 4
    for (int64_t col = threadIdx.x; col < to.cols; col += blockDim.x)
      to[place][col] = id < 0 ? 0 : kept * rows.table[id][col];
  });
}

void UpdateRows(CudaContext& context, const AdamWStep* step, const TableRows& rows,
                const Tensor& gradients) {
  const Matrix<const float> from(gradients);
  ForEachRowWith(context, rows.count, from.cols, [=] __device__(int64_t place, RowLanes lanes) {
    const int64_t id = rows.IdAt(place);
    if (id < 0) return;
    float sum = 0;
#pragma unroll 4
    for (int64_t col = threadIdx.x; col < from.cols; col += blockDim.x)
      sum += from[place][col] * from[place][col];
    sum = lanes.Sum(sum);
    // One lane moves the row's state on, and sums spread what it finds.
    const auto mine = threadIdx.x == 0 ? rows.Advance(*step, id, sum) : TableRows::Factors();
    const float kept = lanes.Sum(mine.kept);
    const float step_size = lanes.Sum(mine.step_size);
#pragma unroll 4
    for (int64_t col = threadIdx.x; col < from.cols; col += blockDim.x)
      rows.table[id][col] = kept * rows.table[id][col] - step_size * from[place][col];
  });
}

void DropRepeats(CudaContext& context, int64_t ids, const RepeatDropper& dropper) {
  ForEachIndex(context, ids, dropper);
}

}  // namespace reel::internal
