#pragma once

#include <optional>

#include "reel/core/context.h"
#include "reel/ops/norm/norm_kernels.h"

namespace reel::internal {

// What happens to rows between two linear layers, in one pass over them on a GPU:
//
//   residual + dropout(factor * silu(norm(x)))
//
// Each step is optional, and all tensors fit a Panel.
struct RowSteps {
  // A warp keeps a row that it normalises in its registers.
  static constexpr int64_t kMostNormCols = 1024;

  // Whether the backward pass reads x.
  bool NeedX() const { return norm || silu || factor.defined(); }
  bool ChangeGradient() const { return NeedX() || noise; }
  bool ChangeX() const { return ChangeGradient() || residual.defined(); }

  Tensor x;
  std::optional<NormRule> norm;
  bool silu = false;
  Tensor factor;
  // Only if anything is dropped.
  std::optional<Noise> noise;
  double dropout_rate = 0;
  Tensor residual;
  // If defined, the forward pass leaves the slopes of its SiLU here.
  Tensor slopes;
};

// The residual's gradient is that of the result, so it needs no kernel.
struct StepGradients {
  Gradient::Update dx;
  Gradient::Sloped dfactor;
};

void ApplySteps(CudaContext& context, const RowSteps& steps, const Tensor& out);
void ApplyStepsBackward(CudaContext& context, const RowSteps& steps, const Tensor& dout,
                        const StepGradients& gradients);

}  // namespace reel::internal
