#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/norm/norm_kernels.h"

namespace reel::internal {

// The rows of `matrix` from one on.
template <typename T>
HostBlock<T> From(const Matrix<T>& matrix, int64_t row) {
  return {matrix[row], matrix.stride};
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

// One row, seen through its normalisation.
template <typename T>
struct NormalizedRow {
  T operator[](int64_t i) const { return (x[i] - mean) * factor; }

  const T* x;
  T mean;
  T factor;
};

// A few rows. A short one would mostly wait for its own sums, root and quotient, so all of them
// take each of those steps together.
template <typename T>
class NormalizedRows {
 public:
  static constexpr int64_t kMost = 16;

  NormalizedRows(NormRule rule, const T* x, int64_t stride, int64_t count, int64_t dim)
      : rule_(rule), x_(x), stride_(stride), count_(count), dim_(dim) {
    for (int64_t r = 0; r < count; ++r) {
      means_[r] = static_cast<T>(rule.mean_weight) *
                  SumOfTerms(dim, [row = x + r * stride](int64_t i) { return row[i]; });
    }
    for (int64_t r = 0; r < count; ++r) {
      factors_[r] = SumOfTerms(dim, [row = x + r * stride, mean = means_[r]](int64_t i) {
        return (row[i] - mean) * (row[i] - mean);
      });
    }
    for (T& factor : factors_) {
      factor =
          1 / std::sqrt(factor * static_cast<T>(rule.square_weight) + static_cast<T>(rule.epsilon));
    }
  }

  NormalizedRow<T> operator[](int64_t r) const {
    return {.x = x_ + r * stride_, .mean = means_[r], .factor = factors_[r]};
  }

  // Fills `after` with the gradient of x, plus `before` unless that is null.
  void Backward(HostBlock<const T> dy, HostBlock<const T> before, HostBlock<T> after) const {
    // A row's gradient shares these, since each of its values moves the mean and the variance.
    std::array<T, kMost> shifts;
    std::array<T, kMost> slopes;
    for (int64_t r = 0; r < count_; ++r) {
      const T* own = dy.From(r, 0).data;
      const NormalizedRow<T> y = (*this)[r];
      shifts[r] =
          static_cast<T>(rule_.mean_weight) * SumOfTerms(dim_, [=](int64_t i) { return own[i]; });
      slopes[r] = static_cast<T>(rule_.square_weight) *
                  SumOfTerms(dim_, [=](int64_t i) { return own[i] * y[i]; });
    }
    for (int64_t r = 0; r < count_; ++r) {
      UpdateRow(before.From(r, 0).data, after.From(r, 0).data, dim_,
                [y = (*this)[r], own = dy.From(r, 0).data, shift = shifts[r], slope = slopes[r]](
                    int64_t i) { return y.factor * (own[i] - shift - y[i] * slope); });
    }
  }

 private:
  NormRule rule_;
  const T* x_;
  int64_t stride_;
  int64_t count_;
  int64_t dim_;
  std::array<T, kMost> means_ = {};
  std::array<T, kMost> factors_ = {};
};

}  // namespace reel::internal
