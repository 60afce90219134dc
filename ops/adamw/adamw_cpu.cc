#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/adamw/adamw_kernels.h"

namespace reel::internal {
namespace {

void UpdateTile(AdamWStep step, WeightTile tile, const AdamWPass& pass) {
  const float* gradients = pass.gradients + tile.offset;
  float* means = pass.means + tile.offset;
  float* squares = pass.squares + tile.offset;
  const int64_t count = tile.count;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    step.Update(tile.decays, gradients[i], means[i], squares[i], tile.values[i]);
}

}  // namespace

void Tick(CpuContext& /*context*/, const AdamWClock& clock) { clock(0); }

void Update(CpuContext& context, const AdamWPass& pass) {
  ParallelFor(context, pass.count, WeightTile::kMostValues, [&](int64_t index) {
    UpdateTile(pass.steps[pass.tiles[index].group], pass.tiles[index], pass);
  });
}

void SumSquares(CpuContext& context, const Tensor& values, const Tensor& sums) {
  const float* all = values.data<float>();
  auto* out = sums.data<float>();
  ParallelFor(context, sums.size(), kSquaresAtOnce, [&](int64_t index) {
    const int64_t first = index * kSquaresAtOnce;
    out[index] = Dot(all + first, all + first, std::min(kSquaresAtOnce, values.size() - first));
  });
}

void Clip(CpuContext& context, const Tensor& values, const float* norm, float most) {
  const float factor = ClipFactor(*norm, most);
  if (factor == 1) return;
  const Matrix<float> all(values);
  ForEachRun(context, all, [&](int64_t /*row*/, int64_t begin, int64_t end) {
    Rescale(all[0] + begin, end - begin, factor);
  });
}

void ReadRows(CpuContext& context, const TableRows& rows, const Tensor& table, const Tensor& out) {
  const Matrix<const float> from(table);
  const Matrix<float> to(out);
  ParallelFor(context, to.rows, to.cols, [&](int64_t place) {
    const int64_t id = rows.IdAt(place);
    if (id < 0) {
      std::fill_n(to[place], to.cols, 0);
      return;
    }
    std::transform(from[id], from[id] + to.cols, to[place],
                   [kept = rows.Kept(id)](float value) { return kept * value; });
  });
}

void UpdateRows(CpuContext& context, const AdamWStep* step, const TableRows& rows,
                const Tensor& table, const Tensor& gradients) {
  const Matrix<float> values(table);
  const Matrix<const float> from(gradients);
  ParallelFor(context, from.rows, from.cols, [&](int64_t place) {
    const int64_t id = rows.IdAt(place);
    if (id < 0) return;
    RowState state = rows.StateOf(id);
    const float sum = Dot(from[place], from[place], from.cols);
    const float step_size = state.Advance(*step, sum / static_cast<float>(from.cols));
    Rescale(values[id], from.cols, state.kept);
    AddScaled(from[place], -step_size, from.cols, values[id]);
    rows.Finish(id, state);
  });
}

}  // namespace reel::internal
