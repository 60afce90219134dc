// A block updates one tile of weights, or a warp one row of a table. Bound by memory.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/adamw/adamw_kernels.h"

namespace reel::internal {
namespace {

// A tile's values lie anywhere, so threads take them singly, a block's width apart.
constexpr int kValuesEach = WeightTile::kMostValues / kBlockThreads;

__device__ int PlaceInTile(int i) { return i * kBlockThreads + static_cast<int>(threadIdx.x); }

struct TileUpdater : AdamWPass {
  __device__ void operator()() const {
    const WeightTile tile = tiles[blockIdx.x];
    const AdamWStep step = steps[tile.group];
    float gradient[kValuesEach];
    float mean[kValuesEach];
    float square[kValuesEach];
    float value[kValuesEach];
#pragma unroll
    for (int i = 0; i < kValuesEach; ++i) {
      const int place = PlaceInTile(i);
      if (place >= tile.count) continue;
      gradient[i] = gradients[tile.offset + place];
      mean[i] = means[tile.offset + place];
      square[i] = squares[tile.offset + place];
      value[i] = tile.values[place];
    }
#pragma unroll
    for (int i = 0; i < kValuesEach; ++i) {
      const int place = PlaceInTile(i);
      if (place >= tile.count) continue;
      step.Update(tile.decays, gradient[i], mean[i], square[i], value[i]);
      means[tile.offset + place] = mean[i];
      squares[tile.offset + place] = square[i];
      tile.values[place] = value[i];
    }
  }
};

struct TileCopier {
  __device__ void operator()() const {
    const WeightTile tile = tiles[blockIdx.x];
    const Pack values = Pack::Generate(
        [&](int i) { return tile.values[std::min(PlaceInTile(i), tile.count - 1)]; });
#pragma unroll
    for (int i = 0; i < kValuesEach; ++i) {
      if (PlaceInTile(i) < tile.count) flat.StoreOne(0, tile.offset + PlaceInTile(i), values[i]);
    }
  }

  static_assert(kValuesEach == Pack::kSize);

  const WeightTile* tiles;
  FloatMatrix flat;
};

}  // namespace

void Tick(CudaContext& context, const AdamWClock& clock) { ForEachIndex(context, 1, clock); }

void Update(CudaContext& context, const AdamWPass& pass) {
  ForEachBlock(context, {.x = pass.count}, TileUpdater{pass});
}

void CopyTiles(CudaContext& context, const WeightTile* tiles, int64_t count, const Tensor& flat) {
  ForEachBlock(context, {.x = count}, TileCopier{tiles, FloatMatrix(flat)});
}

void SumSquares(CudaContext& context, const Tensor& values, const Tensor& sums) {
  const FloatMatrix all(values);
  auto* out = sums.data<float>();
  ForEachRow(context, sums.size(), kSquaresAtOnce, [=] __device__(int64_t index, RowLanes lanes) {
    float sum = 0;
    lanes.ForEachPack(kSquaresAtOnce, [&](int64_t col) {
      const int64_t first = index * kSquaresAtOnce + col;
      if (first >= all.cols) return;
      const Pack pack = all.Load(0, first);
      sum += pack.Dot(pack);
    });
    sum = lanes.Sum(sum);
    if (threadIdx.x == 0) out[index] = sum;
  });
}

void Clip(CudaContext& context, const Tensor& values, const float* norm, float most) {
  const FloatMatrix all(values);
  ForEachPack(context, all, [=] __device__(int64_t row, int64_t col) {
    const float factor = ClipFactor(*norm, most);
    if (factor != 1) all.Store(row, col, all.Load(row, col) * factor);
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
