#include <array>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/internal/normalized_row_cpu.h"
#include "reel/ops/norm/norm_kernels.h"

namespace reel::internal {
namespace {

// What a row's gradient has in common, since each of its values moves the mean and the variance.
template <typename T>
struct SharedGradient {
  T shift;
  T slope;
};

template <typename T>
SharedGradient<T> SharedGradientOf(NormRule rule, NormalizedRow<T> y, const T* dy, int64_t dim) {
  const T sum = SumOfTerms(dim, [=](int64_t i) { return dy[i]; });
  const T along_y = SumOfTerms(dim, [=](int64_t i) { return dy[i] * y[i]; });
  return {.shift = sum * static_cast<T>(rule.mean_weight),
          .slope = along_y * static_cast<T>(rule.square_weight)};
}

// after[i] = term(i), plus before[i] if that is given.
template <typename T, typename Term>
void UpdateRow(const T* before, T* after, int64_t dim, const Term& term) {
  if (before == nullptr) {
#pragma omp simd
    for (int64_t i = 0; i < dim; ++i) after[i] = term(i);
    return;
  }
#pragma omp simd
  for (int64_t i = 0; i < dim; ++i) after[i] = before[i] + term(i);
}

}  // namespace

void Normalize(CpuContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
               const Gradient::Update& out) {
  WithFloatType(x.dtype(), [&]<typename T>() {
    const Matrix<const T> in(x);
    const Matrix<const T> incoming(dy);
    const Matrix<const T> before(out.before);
    const Matrix<T> after(out.after);
    const int64_t dim = in.cols;
    static constexpr int64_t kGroup = NormalizedRows<T>::kMost;
    ParallelFor(context, CeilDiv(in.rows, kGroup), kGroup * dim, [&](int64_t group) {
      const int64_t first = group * kGroup;
      const int64_t count = std::min(kGroup, in.rows - first);
      const NormalizedRows ys(rule, in[first], in.stride, count, dim);
      if (incoming.data == nullptr) {
        for (int64_t r = 0; r < count; ++r)
          UpdateRow<T>(nullptr, after[first + r], dim, [y = ys[r]](int64_t i) { return y[i]; });
        return;
      }
      std::array<SharedGradient<T>, kGroup> shared;
      for (int64_t r = 0; r < count; ++r)
        shared[r] = SharedGradientOf(rule, ys[r], incoming[first + r], dim);
      for (int64_t r = 0; r < count; ++r) {
        UpdateRow(before[first + r], after[first + r], dim,
                  [y = ys[r], own = incoming[first + r], all = shared[r]](int64_t i) {
                    return y.factor * (own[i] - all.shift - y[i] * all.slope);
                  });
      }
    });
  });
}

}  // namespace reel::internal
