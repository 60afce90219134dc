#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/norm/norm_kernels.h"

namespace reel::internal {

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
      : x_(x), stride_(stride) {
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

 private:
  const T* x_;
  int64_t stride_;
  std::array<T, kMost> means_ = {};
  std::array<T, kMost> factors_ = {};
};

}  // namespace reel::internal
