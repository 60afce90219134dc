#include "reel/core/internal/cpu_kernel.h"
#include "reel/train/adamw_kernels.h"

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

}  // namespace reel::internal
