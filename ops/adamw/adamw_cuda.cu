// A thread updates one pack. Bound by memory.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/adamw/adamw_kernels.h"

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

void ReadRows(CudaContext& context, const TableRows& rows, const Tensor& table, const Tensor& out) {
  const FloatMatrix from(table);
  const FloatMatrix to(out);
  ForEachPack(context, to, [=] __device__(int64_t place, int64_t col) {
    const int64_t id = rows.IdAt(place);
    to.Store(place, col, id < 0 ? Pack() : from.Load(id, col) * rows.Kept(id));
  });
}

void UpdateRows(CudaContext& context, const AdamWStep* step, const TableRows& rows,
                const Tensor& table, const Tensor& gradients) {
  const FloatMatrix values(table);
  const FloatMatrix from(gradients);
  ForEachRow(context, from.rows, from.cols, [=] __device__(int64_t place, RowLanes lanes) {
    const int64_t id = rows.IdAt(place);
    if (id < 0) return;
    // All that is scattered in memory is asked for at once.
    const Pack first = values.Load(id, RowLanes::first_col());
    RowState state = rows.StateOf(id);
    float sum = 0;
    lanes.ForEachPack(from.cols, [&](int64_t col) {
      const Pack gradient = from.Load(place, col);
      sum += gradient.Dot(gradient);
    });
    const float step_size = state.Advance(*step, lanes.Sum(sum) / static_cast<float>(from.cols));
    lanes.ForEachPack(from.cols, [&](int64_t col) {
      const Pack value = col == RowLanes::first_col() ? first : values.Load(id, col);
      values.Store(id, col, value * state.kept + from.Load(place, col) * -step_size);
    });
    __syncwarp(lanes.mask());
    if (threadIdx.x == 0) rows.Finish(id, state);
  });
}

template void ForEachIndex(CudaContext&, int64_t, const RepeatDropper&);

}  // namespace reel::internal
