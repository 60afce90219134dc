#pragma once

#include "reel/autograd/tape.h"
#include "reel/core/internal/kernel.h"

namespace reel::internal {

// Both normalisations of a row are
//
//   c = x - mean_weight * sum(x)
//   y = c * r,  where r = 1 / sqrt(square_weight * sum(c * c) + epsilon)
//   dx = r * (dy - mean_weight * sum(dy) - y * square_weight * sum(dy * y))
//
// with weights of 1 / dim for LayerNorm, and of 0 and 1 for unit length. The backward pass computes
// the row's statistics again, which costs no more memory traffic than saving them.
struct NormRule {
  static NormRule OfLayer(int64_t dim, double epsilon) {
    const double weight = 1 / static_cast<double>(dim);
    return {weight, weight, epsilon};
  }

  double mean_weight;
  double square_weight;
  double epsilon;
};

// Writes y to `out.after`. If `dy` is defined, it is the backward pass, and `out` is dx.
void Normalize(CpuContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
               const Gradient::Update& out);
void Normalize(CudaContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
               const Gradient::Update& out);

// The norm of rows that RowSteps could take, times `weight` and plus `bias`, which are f32.
struct AffineNorm {
  NormRule rule;
  Tensor x;
  Tensor weight;
  Tensor bias;
};

void NormalizeAffine(CudaContext& context, const AffineNorm& norm, const Tensor& out);
void NormalizeAffineBackward(CudaContext& context, const AffineNorm& norm, const Tensor& dy,
                             const Gradient::Update& dx, const Tensor& dweight,
                             const Tensor& dbias);

}  // namespace reel::internal
