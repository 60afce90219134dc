#pragma once

#include <optional>

#include "reel/autograd/tape.h"
#include "reel/core/context.h"
#include "reel/core/internal/kernel.h"
#include "reel/ops/internal/lazy_chain.h"

namespace reel::internal {

// The columns that a block holds at once. A norm, and a SiLU after the product, need all of a row's
// inputs there.
constexpr int kStripCols = 128;

// A chain as the kernels take it. They multiply dropout(factor * silu(norm(x))), each step being
// optional, and a SwiGlu has become two of those. All tensors here are bf16, but for the bias.
struct FusedLayer : Chain {
  bool MultipliesX() const { return !norm_epsilon && !silu && !factor.defined() && !noise; }

  // Only if anything is dropped.
  std::optional<Noise> noise;
  // The rows that were multiplied. The forward pass writes them, if they are defined and are not x.
  Tensor multiplied;
};

struct FusedGradients {
  Tensor dout;
  // With silu_after, and if it is defined, it receives the gradient of the product.
  Tensor dsums;
  Gradient::Update dx;
  Tensor dfactor;
};

void ApplyFused(CudaContext& context, const FusedLayer& layer, const Tensor& out);
// The same where that would mostly wait. Returns whether it took the layer.
bool TryApplyToFewRows(CudaContext& context, const FusedLayer& layer, const Tensor& out);
void ApplyFusedBackward(CudaContext& context, const FusedLayer& layer,
                        const FusedGradients& gradients);

}  // namespace reel::internal
