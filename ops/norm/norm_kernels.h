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
  double mean_weight;
  double square_weight;
  double epsilon;
};

void Normalize(CpuContext& context, NormRule rule, const Tensor& x, const Tensor& y);
void Normalize(CudaContext& context, NormRule rule, const Tensor& x, const Tensor& y);

void NormalizeBackward(CpuContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
                       const Gradient::Update& dx);
void NormalizeBackward(CudaContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
                       const Gradient::Update& dx);

}  // namespace reel::internal
