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

// True of an undefined tensor too.
bool Is(const Tensor& tensor, const Shape& shape) {
  return !tensor.defined() ||
         (tensor.shape() == shape && tensor.dtype() == DType::kF32 && !tensor.device().is_cuda());
}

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

// Anything that the separate ops would refuse is left for them to report.
bool FusesOneRow(const Chain& chain) {
  const Tensor& weight = chain.weight;
  if (chain.x.rows() != 1 || weight.rank() != 2) return false;
  const int64_t in = weight.cols();
  const double rate = chain.dropout_rate.value_or(0);
  return in <= kMostInputs && weight.size() <= kMostWeights && SuitsFewRows(weight) &&
         Is(weight, weight.shape()) && Is(chain.x, {1, chain.swiglu ? 2 * in : in}) &&
         Is(chain.factor, {1, in}) && Is(chain.bias, {weight.rows()}) &&
         Is(chain.residual, {1, weight.rows()}) && chain.norm_epsilon.value_or(1) > 0 &&
         rate >= 0 && rate < 1 && !Context::For(Device::Cpu()).has_noise() &&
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
