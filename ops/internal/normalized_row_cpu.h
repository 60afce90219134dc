#pragma once

#include <cmath>
#include <cstdint>

#include "reel/ops/norm/norm_kernels.h"

namespace reel::internal {

// One row, seen through its normalisation.
template <typename T>
class NormalizedRow {
 public:
  NormalizedRow(NormRule rule, const T* x, int64_t dim) : x_(x) {
    T sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < dim; ++i) sum += x[i];
    const T mean = sum * static_cast<T>(rule.mean_weight);
    T squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < dim; ++i) squares += (x[i] - mean) * (x[i] - mean);
    mean_ = mean;
    factor_ =
        1 / std::sqrt(squares * static_cast<T>(rule.square_weight) + static_cast<T>(rule.epsilon));
  }

  T operator[](int64_t i) const { return (x_[i] - mean_) * factor_; }
  T factor() const { return factor_; }

 private:
  const T* x_;
  T mean_;
  T factor_;
};

}  // namespace reel::internal
