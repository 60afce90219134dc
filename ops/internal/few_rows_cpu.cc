// The product of a few rows with a transposed matrix, which is all that an event's step multiplies.
// Bound by reading the matrix. That is asked for well ahead, and passes once for all rows.
#include "reel/core/internal/cpu_lanes.h"
#include "reel/ops/internal/gemm.h"

namespace reel::internal {

#ifdef __x86_64__
namespace {

constexpr int64_t kMostRows = 4;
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

struct FewRows {
  // Writes eight columns. The last eight overlap those before, so that all round alike.
  [[REEL_AVX2]] void operator()(int64_t col) const {
    const int64_t first = std::min(col, out.cols - kLanes);
    for (int64_t row = 0; row < out.rows; ++row) {
      __m256 sums = EightDots(x[row], weights[first], weights.stride, x.cols);
      if (bias != nullptr) sums += _mm256_loadu_ps(bias + first);
      if (first == col) {
        _mm256_storeu_ps(out[row] + col, sums);
      } else {
        for (int64_t i = col; i < out.cols; ++i) out[row][i] = sums[i - first];
      }
    }
  }

  Matrix<const float> x;
  Matrix<const float> weights;
  const float* bias;
  Matrix<float> out;
};

}  // namespace
#endif

bool TryFewRows([[maybe_unused]] CpuContext& context, [[maybe_unused]] const Product& product) {
#ifdef __x86_64__
  const auto& [a, b, out, add, bias] = product;
  if (out.dtype() == DType::kF32 && !a.transposed && b.transposed && !add &&
      a.rows() <= kMostRows && a.cols() % kLanes == 0 && b.cols() >= kLanes && HasEightLanes()) {
    const FewRows kernel = {Matrix<const float>(a.matrix), Matrix<const float>(b.matrix),
                            bias.data<float>(), Matrix<float>(out)};
    // Counted so that only a large matrix is worth waking the threads.
    ParallelFor(context, CeilDiv(b.cols(), kLanes), a.cols(),
                [&](int64_t group) { kernel(group * kLanes); });
    return true;
  }
#endif
  return false;
}

}  // namespace reel::internal
