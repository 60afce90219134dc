// Which kernels run a fused layer. The choice depends on shapes alone.
//
// A narrow layer is one kernel. Any other has its steps in a pass of their own before the product.
// The steps after the product join it on Hopper, if there are rows enough to fill the GPU, and
// otherwise cuBLASLt multiplies and they take another pass.
#include <cstdlib>

#include "reel/core/internal/cuda_context.h"
#include "reel/core/internal/tape_hooks.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/lazy/layer_kernels.h"

namespace reel::internal {
namespace {

bool X(int bit) {
  static const int x = getenv("X") ? atoi(getenv("X")) : 0;
  return (x >> bit & 1) != 0;
}

bool FillsWideTiles(const CudaContext& context, const FusedLayer& layer) {
  const int64_t kLeastRows = X(1) ? 1 : 6000;
  return context.runs_sm90a() && layer.steps.x.rows() >= kLeastRows && !X(0);
}

// A block prepares its rows once for each strip of outputs.
bool FitsNarrow(const FusedLayer& layer) {
  constexpr int64_t kMostInputs = 1024;
  const int64_t in = layer.weight.cols();
  return in <= kStripCols || (layer.weight.rows() <= kStripCols && in <= kMostInputs &&
                              !layer.steps.norm && !layer.silu_after);
}

// The narrow kernel is still the faster for outputs of one strip.
bool IsNarrow(const CudaContext& context, const FusedLayer& layer, int64_t outputs, int bit) {
  return FitsNarrow(layer) && (outputs <= kStripCols || !FillsWideTiles(context, layer) || X(bit));
}

bool HasFewRows(const FusedLayer& layer) {
  constexpr int64_t kMostWeights = int64_t{1} << 19;
  return layer.steps.x.rows() <= kMostFewRows && !layer.steps.noise && !layer.is_recorded &&
         (layer.weight.cols() <= kStripCols ||
          (!layer.steps.norm && layer.weight.size() <= kMostWeights));
}

bool RecomputesSums(const CudaContext& context, const FusedLayer& layer) {
  constexpr int64_t kMostInputs = 256;
  const int64_t in = layer.weight.cols();
  return in <= kStripCols || (in <= kMostInputs && FillsWideTiles(context, layer) && !X(2));
}

// The layer's product, and what follows it.
void Multiply(CudaContext& context, FusedLayer& layer, const Tensor& out, Sequel sequel) {
  bool keeps = layer.is_recorded && sequel.steps.NeedX();
  if (layer.silu_after) {
    keeps = layer.is_recorded && !RecomputesSums(context, layer);
    if (keeps) layer.sums = out.EmptyLike();
    sequel = {{.x = keeps ? layer.sums : out, .silu = true}, out};
  }
  if (layer.residual.defined() && !X(3) && FillsWideTiles(context, layer))
    sequel = {{.x = out, .residual = layer.residual}, out};
  if (!sequel.out.defined() && X(7) && FillsWideTiles(context, layer) && !layer.residual.defined())
    sequel = {{.x = out}, out};
  if (sequel.out.defined() && FillsWideTiles(context, layer))
    return ApplyWide(context, layer, sequel, keeps);
  GemmOnto(context,
           {.a = Plain(layer.multiplied),
            .b = Transposed(layer.weight),
            .out = layer.sums.defined() ? layer.sums : out,
            .bias = Rounded(layer.bias, DType::kBF16)},
           layer.residual);
  if (sequel.out.defined()) ApplySteps(context, sequel.steps, sequel.out);
}

}  // namespace

bool TakesSequel(const CudaContext& context, const FusedLayer& layer) {
  return FillsWideTiles(context, layer) && !IsNarrow(context, layer, layer.weight.rows(), 4);
}

void ApplyLayer(CudaContext& context, FusedLayer& layer, const Tensor& out, const Sequel& sequel) {
  if (HasFewRows(layer) && !layer.multiplied.defined()) return ApplyToFewRows(context, layer, out);
  const bool is_narrow = IsNarrow(context, layer, out.cols(), 4);
  if (!layer.steps.ChangeX()) layer.multiplied = layer.steps.x;
  if (layer.multiplied.defined()) {
    FusedLayer rest = layer;
    rest.steps = {.x = layer.multiplied};
    if (is_narrow) return ApplyNarrow(context, rest, out);
  } else {
    if (layer.is_recorded || !is_narrow) layer.multiplied = layer.steps.x.EmptyLike();
    if (is_narrow) return ApplyNarrow(context, layer, out);
    ApplySteps(context, layer.steps, layer.multiplied);
  }
  Multiply(context, layer, out, sequel);
}

void ApplyLayerBackward(CudaContext& context, const FusedLayer& layer,
                        const LayerGradients& gradients) {
  const RowSteps& steps = layer.steps;
  const int64_t in = layer.weight.cols();
  if (layer.silu_after && X(6) && in <= kStripCols && layer.weight.rows() > kStripCols &&
      FillsWideTiles(context, layer)) {
    ApplyWideBackThroughSilu(context, layer, gradients);
    FusedLayer rest = layer;
    rest.silu_after = false;
    LayerGradients g = gradients;
    g.dout = g.dsums;
    return ApplyNarrowBackward(context, rest, g);
  }
  if (IsNarrow(context, layer, in, 5)) return ApplyNarrowBackward(context, layer, gradients);
  if (layer.sums.defined()) {
    ApplyStepsBackward(context, {.x = layer.sums, .silu = true}, gradients.dout,
                       {{.after = gradients.dsums}});
  } else if (layer.silu_after) {
    ApplyWideBackThroughSilu(context, layer, gradients);
  }
  if ((steps.ChangeGradient() || !X(9)) && FillsWideTiles(context, layer) &&
      (!steps.norm || (in <= kMostWideNormCols && !X(8))))
    return ApplyWideBackward(context, layer, gradients);
  const Product product = {Plain(gradients.dsums), Plain(layer.weight), gradients.dx.after};
  if (!steps.ChangeGradient()) return GemmOnto(context, product, gradients.dx.before);
  const Tensor dmultiplied = layer.multiplied.EmptyLike();
  Gemm({product.a, product.b, dmultiplied});
  ApplyStepsBackward(context, steps, dmultiplied, gradients);
}

}  // namespace reel::internal
