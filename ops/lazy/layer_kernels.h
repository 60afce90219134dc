#pragma once

#include "reel/ops/internal/row_steps.h"

namespace reel::internal {

// A linear layer with its neighbours, on a GPU. All tensors here are bf16, but for the bias.
struct FusedLayer {
  // What comes before the product. It has no residual.
  RowSteps steps;
  Tensor weight;
  Tensor bias;
  // At most one of these two.
  bool silu_after = false;
  Tensor residual;

  // If so, the forward pass leaves the two tensors below for the backward pass.
  bool is_recorded = false;
  // The result of `steps`. It is defined beforehand if an earlier kernel has taken those.
  Tensor multiplied;
  // Those of `silu_after`, which is then an op of its own to the backward pass. A narrow kernel
  // leaves none, and computes them again.
  Tensor slopes;
};

// Steps that follow a layer, and read its result. There are none if `out` is undefined.
struct Sequel {
  RowSteps steps;
  Tensor out;
  // Whether their backward pass will read the layer's result.
  bool keeps_x = false;
};

struct LayerGradients : StepGradients {
  Tensor dout;
  // With silu_after it receives the gradient of the product, and otherwise it is dout.
  Tensor dsums;
  // What other readers of the multiplied rows add to their gradient, if the steps have no factor.
  Tensor dmultiplied;
};

// Whether the layer's kernel gains by taking a sequel.
bool TakesSequel(const CudaContext& context, const FusedLayer& layer);
// With a sequel, `out` is written only if that keeps it.
void ApplyLayer(CudaContext& context, FusedLayer& layer, const Tensor& out, const Sequel& sequel);
void ApplyLayerBackward(CudaContext& context, const FusedLayer& layer,
                        const LayerGradients& gradients);

// The narrow kernels take a whole layer. A block holds so many columns at once, and a norm, or a
// SiLU after the product, needs all of a row's inputs there.
constexpr int kStripCols = 128;

void ApplyNarrow(CudaContext& context, const FusedLayer& layer, const Tensor& out);
void ApplyNarrowBackward(CudaContext& context, const FusedLayer& layer,
                         const LayerGradients& gradients);
// The forward pass where that would mostly wait, without dropout.
constexpr int64_t kMostFewRows = 8;
void ApplyToFewRows(CudaContext& context, const FusedLayer& layer, const Tensor& out);

// Hopper's wide kernels take a product and the steps after it. A norm among those can have so many
// columns.
constexpr int kMostWideNormCols = 256;

// The sequel's x, and for a SwiGlu its factor, stand for the layer's product.
void ApplyWide(CudaContext& context, const FusedLayer& layer, const Sequel& sequel);
void ApplyWideBackward(CudaContext& context, const FusedLayer& layer,
                       const LayerGradients& gradients);

}  // namespace reel::internal
