// A whole chain on one row, which is an event's step. Its ops on their own would spend longer on
// their tensors and checks than on that row.
#include <array>

#include "reel/autograd/tape.h"
#include "reel/core/internal/cpu_kernel.h"
#include "reel/core/profile.h"
#include "reel/ops/internal/few_rows_cpu.h"
#include "reel/ops/internal/lazy_chain.h"
#include "reel/ops/internal/normalized_row_cpu.h"

namespace reel::internal {
namespace {

constexpr int64_t kMostInputs = 2048;
// A larger layer is worth sharing among threads.
constexpr int64_t kMostWeights = int64_t{1} << 18;

void ApplyLayerNorm(float* values, int64_t count, double epsilon) {
  const double weight = 1 / static_cast<double>(count);
  const NormalizedRow normalized =
      NormalizedRows({weight, weight, epsilon}, values, 0, 1, count)[0];
  for (int64_t i = 0; i < count; ++i) values[i] = normalized[i];
}

void ApplySilu(float* values, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) values[i] = SiluValue(values[i]);
}

}  // namespace

bool FusesOneRow(const Chain& chain) {
  const Tensor& weight = chain.weight;
  return chain.x.rows() == 1 && IsLayerInHostFloats(chain) && weight.cols() <= kMostInputs &&
         weight.size() <= kMostWeights && SuitsFewRows(weight) &&
         !Context::For(Device::Cpu()).has_noise() &&
         Tape::Recording({chain.x, chain.factor, weight, chain.bias, chain.residual}) == nullptr;
}

Tensor FusedOneRow(const Chain& chain) {
  const TraceScope trace("Linear");
  const Matrix<const float> weight(chain.weight);
  Tensor result = chain.x.EmptyLike({1, weight.rows}, DType::kF32);
  const float* x = chain.x.data<float>();
  const float* factor = chain.swiglu ? x + weight.cols : chain.factor.data<float>();
  const float* bias = chain.bias.data<float>();
  const float* residual = chain.residual.data<float>();
  auto* out = result.data<float>();
  const auto run = [&](int64_t /*row*/) {
    std::array<float, kMostInputs> in;
    std::copy_n(x, weight.cols, in.begin());
    if (chain.norm_epsilon) ApplyLayerNorm(in.data(), weight.cols, *chain.norm_epsilon);
    if (chain.silu || chain.swiglu) ApplySilu(in.data(), weight.cols);
    for (int64_t i = 0; factor != nullptr && i < weight.cols; ++i) in[i] *= factor[i];
    MultiplyRow(in.data(), weight, bias, {0, weight.rows}, out);
    if (chain.silu_after) ApplySilu(out, weight.rows);
    if (residual != nullptr) AddScaled(residual, 1.0F, weight.rows, out);
  };
  RunVectorized(run, 0, 1);
  return result;
}

}  // namespace reel::internal
