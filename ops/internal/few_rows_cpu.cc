#include "reel/ops/internal/few_rows_cpu.h"

#include "reel/core/internal/cpu_lanes.h"

namespace reel::internal {

#ifdef __x86_64__
namespace {

constexpr int kLanes = 8;

// The dot products of `x` with eight rows of `weights`.
[[REEL_AVX2]] __m256 EightDots(const float* x, const float* weights, int64_t stride,
                               int64_t depth) {
  __m256 sums[kLanes] = {};
  for (int64_t i = 0; i < depth; i += kLanes) {
    // Where the rows are adjacent, this walks the next eight in the order of memory.
    PrefetchBeyond<kLanes * kLanes>(weights + kLanes * stride + kLanes * i);
    const __m256 factor = _mm256_loadu_ps(x + i);
#pragma GCC unroll 8
    for (int row = 0; row < kLanes; ++row)
      sums[row] = _mm256_fmadd_ps(factor, _mm256_loadu_ps(weights + row * stride + i), sums[row]);
  }
  const __m256 low =
      _mm256_hadd_ps(_mm256_hadd_ps(sums[0], sums[1]), _mm256_hadd_ps(sums[2], sums[3]));
  const __m256 high =
      _mm256_hadd_ps(_mm256_hadd_ps(sums[4], sums[5]), _mm256_hadd_ps(sums[6], sums[7]));
  return _mm256_permute2f128_ps(low, high, 0x20) + _mm256_permute2f128_ps(low, high, 0x31);
}

}  // namespace

bool SuitsFewRows(const Tensor& weights) {
  return weights.dtype() == DType::kF32 && weights.cols() > 0 && weights.cols() % kLanes == 0 &&
         weights.rows() >= kLanes && HasEightLanes();
}

[[REEL_AVX2, gnu::flatten]] void MultiplyRow(const float* x, const Matrix<const float>& weights,
                                             const float* bias, RowRange outputs, float* out) {
  for (int64_t col = outputs.begin; col < outputs.end; col += kLanes) {
    // The last eight overlap those before, so that all round alike.
    const int64_t first = std::min(col, weights.rows - kLanes);
    __m256 sums = EightDots(x, weights[first], weights.stride, weights.cols);
    if (bias != nullptr) sums += _mm256_loadu_ps(bias + first);
    if (first == col) {
      _mm256_storeu_ps(out + col, sums);
    } else {
      for (int64_t i = col; i < weights.rows; ++i) out[i] = sums[i - first];
    }
  }
}
#else
bool SuitsFewRows(const Tensor& /*weights*/) { return false; }
void MultiplyRow(const float* /*x*/, const Matrix<const float>& /*weights*/, const float* /*bias*/,
                 RowRange /*outputs*/, float* /*out*/) {}
#endif

bool TryFewRows(CpuContext& context, const Product& product) {
  constexpr int64_t kMostRows = 4;
  constexpr int64_t kStrip = 32;
  const auto& [a, b, out, add, bias] = product;
  if (a.transposed || !b.transposed || add || a.rows() > kMostRows || !SuitsFewRows(b.matrix))
    return false;
  const Matrix<const float> x(a.matrix);
  const Matrix<const float> weights(b.matrix);
  const Matrix<float> to(out);
  const float* shifts = bias.data<float>();
  // Counted so that only a large matrix is worth waking the threads.
  ParallelFor(context, CeilDiv(to.cols, kStrip), 2 * x.cols, [&](int64_t strip) {
    const RowRange outputs = {strip * kStrip, std::min((strip + 1) * kStrip, to.cols)};
    for (int64_t row = 0; row < to.rows; ++row)
      MultiplyRow(x[row], weights, shifts, outputs, to[row]);
  });
  return true;
}

}  // namespace reel::internal
