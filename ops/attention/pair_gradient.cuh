// The derivative of attention's weights, as tensor cores work it out for fragments of pairs.
#pragma once

#include "reel/ops/attention/terms.cuh"
#include "reel/ops/internal/mma/activations.cuh"

namespace reel::internal {

// It has two halves. The first needs only the scores, so it can overlap the product that gives the
// weights' gradients. Both results are short of a constant factor, which their sums get at the end.
// `terms_at(half, col)` gives the Terms of a pair's query.
struct PairGradient {
  // Returns the weights, and leaves in `scores` what Finish needs of them.
  template <typename TermsAt>
  __device__ Fragment Begin(Fragment& scores, const TermsAt& terms_at) const {
    Fragment weights;
    if (softmax) {
      scores.ForEachWith(weights, [&](float& score, float& weight, int half, int col) {
        weight = score = Exp2(fmaf(score, scale * kLog2E, -terms_at(half, col).log_sum));
      });
    } else {
      scores.ForEachWith(weights, [](float& score, float& weight, int, int) {
        const SiluAt silu(score);
        weight = silu.value();
        score = silu.centred_slope();
      });
    }
    return weights;
  }

  // Turns the gradients of the weights into those of the scores.
  template <typename TermsAt>
  __device__ void Finish(Fragment& begun, Fragment& gradients, const TermsAt& terms_at) const {
    if (softmax) {
      gradients.ForEachWith(begun, [&](float& gradient, float weight, int half, int col) {
        gradient = weight * (gradient - terms_at(half, col).out_dot_dout);
      });
    } else {
      gradients.ForEachWith(begun, [](float& gradient, float slope, int, int) {
        gradient = fmaf(gradient, slope, gradient);
      });
    }
  }

  __device__ float weight_factor() const { return softmax ? 1 : scale; }
  __device__ float score_factor() const { return softmax ? scale : scale / 2; }

  bool softmax;
  float scale;
};

}  // namespace reel::internal
