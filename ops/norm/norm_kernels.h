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

// Writes y to `out.after`. If `dy` is defined, it is the backward pass, and `out` is dx.
void Normalize(CpuContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
               const Gradient::Update& out);
void Normalize(CudaContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
               const Gradient::Update& out);

}  // namespace reel::internal
