#pragma once

#include <optional>

#include "reel/autograd/tape.h"
#include "reel/core/context.h"
#include "reel/core/internal/kernel.h"

namespace reel::internal {

// The columns that a block holds at once. A norm, and a SiLU after the product, need all of a row's
// inputs there.
constexpr int kStripCols = 128;

// The rows that a layer multiplies: dropout(factor * silu(norm(x))), each step being optional.
struct LayerInput {
  bool IsPlain() const { return !norm_epsilon && !silu && !factor.defined() && !noise; }

  Tensor x;
  std::optional<double> norm_epsilon;
  bool silu = false;
  Tensor factor;
  std::optional<Noise> noise;
  double dropout_rate = 0;
};

// All tensors here are bf16, but for the bias.
struct FusedLayer {
  LayerInput input;
  Tensor weight;
  Tensor bias;
  bool silu_after = false;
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

void ApplyFused(CudaContext& context, const FusedLayer& layer, const Tensor& residual,
                const Tensor& out);
// The same where that would mostly wait. Returns whether it took the layer.
bool TryApplyToFewRows(CudaContext& context, const FusedLayer& layer, const Tensor& residual,
                       const Tensor& out);
void ApplyFusedBackward(CudaContext& context, const FusedLayer& layer,
                        const FusedGradients& gradients);

}  // namespace reel::internal
