#pragma once

#include <optional>
#include <span>

#include "reel/autograd/tape.h"
#include "reel/ops/dropout/dropout_kernels.h"
#include "reel/ops/norm/norm_kernels.h"

namespace reel::internal {

constexpr int64_t kMostFusedInputs = 512;
constexpr int64_t kMostFusedOutputs = 2048;
constexpr int64_t kWidestFusedNorm = 256;

// The rows that a layer multiplies: dropout(factor * silu(norm(x))), each step being optional.
struct LayerInput {
  bool IsPlain() const { return !norm && !silu && !factor.defined() && !noise; }

  Tensor x;
  std::optional<NormRule> norm;
  bool silu = false;
  Tensor factor;
  std::optional<Noise> noise;
  double dropout_rate = 0;
};

// All tensors are bf16, but for the bias, the residual with its `out`, and perhaps x.
struct FusedForward {
  LayerInput input;
  Tensor weight;
  Tensor bias;
  bool silu = false;
  Tensor residual;
  Tensor out;
  // If defined, these receive the rows that were multiplied, and the argument of the last SiLU.
  Tensor multiplied;
  Tensor sums;
};

struct FusedBackward {
  LayerInput input;
  Tensor weight;
  Tensor sums;
  // f32 or bf16.
  Tensor dout;
  // If defined, it receives the gradient of the product.
  Tensor dsums;
  Gradient::Destination dx;
  Tensor dfactor;
};

void ApplyFused(CudaContext& context, const FusedForward& pass);
void ApplyFusedBackward(CudaContext& context, const FusedBackward& pass);

// dweight = dsumsᵀ · multiplied, and dbias, if defined, is the sum of the rows of dsums.
struct WeightGradient {
  Tensor dsums;
  Tensor multiplied;
  Tensor dweight;
  Tensor dbias;
};

constexpr size_t kMostWeightGradients = 32;

void WriteWeightGradients(CudaContext& context, std::span<const WeightGradient> layers);

}  // namespace reel::internal
