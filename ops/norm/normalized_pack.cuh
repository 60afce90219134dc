#pragma once

#include "reel/core/internal/pack.cuh"
#include "reel/ops/norm/norm_kernels.h"

namespace reel::internal {

// A NormRule as GPUs compute with it.
struct NormWeights {
  explicit NormWeights(NormRule rule)
      : mean(static_cast<float>(rule.mean_weight)),
        square(static_cast<float>(rule.square_weight)),
        epsilon(static_cast<float>(rule.epsilon)) {}

  float mean;
  float square;
  float epsilon;
};

// One thread's pack of a normalised row, where the row is short enough for each thread to have one.
// `sum(value)` adds over those threads. One that is not `inside` the row takes part, with zeros.
class NormalizedPack {
 public:
  template <typename Sum>
  __device__ NormalizedPack(NormWeights weights, const Pack& x, bool inside, const Sum& sum)
      : weights_(weights) {
    const float mean = sum(inside ? x.Sum() : 0) * weights.mean;
    y_ = Pack::Generate([&](int i) { return x[i] - mean; });
    factor_ = rsqrtf(sum(inside ? y_.Dot(y_) : 0) * weights.square + weights.epsilon);
    y_ = y_ * (inside ? factor_ : 0);
  }

  __device__ const Pack& value() const { return y_; }

  // `dy` is zero outside the row.
  template <typename Sum>
  __device__ Pack Backward(const Pack& dy, const Sum& sum) const {
    const float shift = sum(dy.Sum()) * weights_.mean;
    const float slope = sum(dy.Dot(y_)) * weights_.square;
    return Pack::Generate([&](int i) { return factor_ * (dy[i] - shift - y_[i] * slope); });
  }

 private:
  NormWeights weights_;
  Pack y_;
  float factor_;
};

}  // namespace reel::internal
