#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/adamw/adamw_kernels.h"

namespace reel::internal {
namespace {

void UpdateRun(AdamWStep step, const AdamWBuffers& buffers, int64_t begin, int64_t end,
               bool decays) {
  const auto* gradients = static_cast<const float*>(buffers.gradients.raw());
  auto* means = static_cast<float*>(buffers.means.raw());
  auto* squares = static_cast<float*>(buffers.squares.raw());
  auto* values = static_cast<float*>(buffers.values.raw());
#pragma omp simd
  for (int64_t i = begin; i < end; ++i)
    step.Update(decays, gradients[i], means[i], squares[i], values[i]);
}

}  // namespace

void Tick(CpuContext& /*context*/, const AdamWClock& clock) { clock(0); }

void Update(CpuContext& context, const AdamWStep* step, const AdamWBuffers& buffers) {
  ForEachRun(context, Extent(buffers.values), [&](int64_t /*row*/, int64_t begin, int64_t end) {
    const int64_t boundary = std::clamp(buffers.decayed, begin, end);
    UpdateRun(*step, buffers, begin, boundary, true);
    UpdateRun(*step, buffers, boundary, end, false);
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
