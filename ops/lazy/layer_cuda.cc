// Which kernels run a fused layer. The choice depends on shapes alone.
//
// A narrow layer is one kernel on any GPU. So is one of up to 256 inputs on Hopper, if there is
// work enough to fill that, and with more inputs only the steps before the product take a pass of
// their own. Anywhere else cuBLASLt multiplies, between a pass before it and one after it.
#include "reel/core/internal/cuda_context.h"
#include "reel/core/internal/tape_hooks.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/lazy/layer_kernels.h"

namespace reel::internal {
namespace {

// With so many columns to go through.
bool FillsWideTiles(const CudaContext& context, const FusedLayer& layer, int64_t cols) {
  constexpr int64_t kLeastRows = 6000;
  return context.runs_sm90a() && layer.steps.x.rows() >= kLeastRows && cols > kStripCols;
}

// A narrow block prepares its rows once for each strip of outputs.
bool FitsNarrow(const FusedLayer& layer) {
  constexpr int64_t kMostInputs = 1024;
  const int64_t in = layer.weight.cols();
  return in <= kStripCols || (layer.weight.rows() <= kStripCols && in <= kMostInputs &&
                              !layer.steps.norm && !layer.silu_after);
}

bool HasFewRows(const FusedLayer& layer) {
  constexpr int64_t kMostWeights = int64_t{1} << 19;
  return layer.steps.x.rows() <= kMostFewRows && !layer.steps.noise && !layer.is_recorded &&
         (layer.weight.cols() <= kStripCols ||
          (!layer.steps.norm && layer.weight.size() <= kMostWeights));
}

// Takes the layer's steps, unless that has been done, and returns what is left of it.
FusedLayer AfterSteps(CudaContext& context, FusedLayer& layer) {
  if (!layer.multiplied.defined()) {
    layer.multiplied = layer.steps.x.EmptyLike();
    ApplySteps(context, layer.steps, layer.multiplied);
  }
  FusedLayer rest = layer;
  rest.steps = {.x = layer.multiplied};
  return rest;
}

// What a kernel is to take that can take steps too.
FusedLayer WithSteps(CudaContext& context, FusedLayer& layer) {
  if (layer.multiplied.defined()) return AfterSteps(context, layer);
  if (layer.is_recorded) layer.multiplied = layer.steps.x.EmptyLike();
  return layer;
}

}  // namespace

bool TakesSequel(const CudaContext& context, const FusedLayer& layer) {
  return FillsWideTiles(context, layer, layer.weight.rows());
}

void ApplyLayer(CudaContext& context, FusedLayer& layer, const Tensor& out, const Sequel& sequel) {
  if (HasFewRows(layer) && !layer.multiplied.defined()) return ApplyToFewRows(context, layer, out);
  if (!layer.steps.ChangeX()) layer.multiplied = layer.steps.x;
  const int64_t in = layer.weight.cols();
  const bool has_steps = !layer.multiplied.defined() && in <= kMostWideRowCols && !getenv("P");
  const bool is_wide =
      FillsWideTiles(context, layer, has_steps && in > kStripCols ? in : out.cols());
  const bool goes_on = layer.silu_after || sequel.out.defined();
  if (FitsNarrow(layer) && !(goes_on && is_wide))
    return ApplyNarrow(context, WithSteps(context, layer), out);

  Sequel after = sequel;
  if (layer.silu_after) {
    if (layer.is_recorded) layer.slopes = out.EmptyLike();
    after = {{.x = out, .silu = true, .slopes = layer.slopes}, out};
  }
  if (is_wide && (goes_on || has_steps || layer.residual.defined())) {
    if (!goes_on) after = {{.x = out, .residual = layer.residual}, out};
    return ApplyWide(context, has_steps ? WithSteps(context, layer) : AfterSteps(context, layer),
                     after, layer.is_recorded && sequel.steps.NeedX());
  }
  GemmOnto(context,
           {.a = Plain(AfterSteps(context, layer).multiplied),
            .b = Transposed(layer.weight),
            .out = out,
            .bias = Rounded(layer.bias, DType::kBF16)},
           layer.residual);
  if (goes_on) ApplySteps(context, after.steps, after.out);
}

void ApplyLayerBackward(CudaContext& context, const FusedLayer& layer,
                        const LayerGradients& gradients) {
  const RowSteps& steps = layer.steps;
  const int64_t in = layer.weight.cols();
  const bool is_wide = FillsWideTiles(context, layer, in);
  if (FitsNarrow(layer) && !is_wide) return ApplyNarrowBackward(context, layer, gradients);
  const bool goes_on = steps.ChangeGradient() || gradients.dx.before.defined();
  if (is_wide && goes_on && (!steps.norm || in <= kMostWideRowCols))
    return ApplyWideBackward(context, layer, gradients);
  const Product product = {Plain(gradients.dsums), Plain(layer.weight), gradients.dx.after};
  if (!steps.ChangeGradient()) return GemmOnto(context, product, gradients.dx.before);
  const Tensor dmultiplied = layer.multiplied.EmptyLike();
  GemmOnto(context, {product.a, product.b, dmultiplied}, gradients.dmultiplied);
  ApplyStepsBackward(context, steps, dmultiplied, gradients);
}

}  // namespace reel::internal
