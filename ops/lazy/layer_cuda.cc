// Which kernels run a fused layer. The choice depends on shapes alone.
//
// A narrow layer is one kernel. Any other has its steps in a pass of their own before the product.
// The steps after the product join it on Hopper, if there is work enough to fill the GPU, and
// otherwise cuBLASLt multiplies and they take another pass.
#include "reel/core/internal/cuda_context.h"
#include "reel/core/internal/tape_hooks.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/lazy/layer_kernels.h"

namespace reel::internal {
namespace {

// For a product with so many `cols`, in either pass.
bool FillsWideTiles(const CudaContext& context, const FusedLayer& layer, int64_t cols) {
  constexpr int64_t kLeastRows = 6000;
  return context.runs_sm90a() && layer.steps.x.rows() >= kLeastRows && cols > kStripCols;
}

// A narrow block prepares its rows once for each strip of outputs, and goes back through all
// outputs.
bool FitsNarrow(const FusedLayer& layer) {
  constexpr int64_t kMostSide = 1024;
  const int64_t in = layer.weight.cols();
  const int64_t out = layer.weight.rows();
  return in <= kStripCols
             ? out <= 8 * kMostSide
             : in <= kMostSide && out <= kStripCols && !layer.steps.norm && !layer.silu_after;
}

bool HasFewRows(const FusedLayer& layer) {
  constexpr int64_t kMostWeights = int64_t{1} << 19;
  return layer.steps.x.rows() <= kMostFewRows && !layer.steps.noise && !layer.is_recorded &&
         (layer.weight.cols() <= kStripCols ||
          (!layer.steps.norm && layer.weight.size() <= kMostWeights));
}

// The product of the multiplied rows, and what follows it.
void Multiply(CudaContext& context, FusedLayer& layer, const Tensor& out, Sequel sequel) {
  if (layer.silu_after) {
    if (layer.is_recorded) layer.slopes = out.EmptyLike();
    sequel = {{.x = out, .silu = true, .slopes = layer.slopes}, out};
  }
  if (FillsWideTiles(context, layer, out.cols())) {
    if (layer.residual.defined()) sequel = {{.x = out, .residual = layer.residual}, out};
    if (sequel.out.defined()) {
      ApplyWide(context, layer, sequel);
      return;
    }
  }
  GemmOnto(context,
           {.a = Plain(layer.multiplied),
            .b = Transposed(layer.weight),
            .out = out,
            .bias = Rounded(layer.bias, DType::kBF16)},
           layer.residual);
  if (sequel.out.defined()) ApplySteps(context, sequel.steps, sequel.out);
}

}  // namespace

bool TakesSequel(const CudaContext& context, const FusedLayer& layer) {
  return FillsWideTiles(context, layer, layer.weight.rows());
}

void ApplyLayer(CudaContext& context, FusedLayer& layer, const Tensor& out, const Sequel& sequel) {
  if (HasFewRows(layer) && !layer.multiplied.defined()) {
    ApplyToFewRows(context, layer, out);
    return;
  }
  const bool goes_on = layer.silu_after || sequel.out.defined();
  const bool is_narrow =
      FitsNarrow(layer) && !(goes_on && FillsWideTiles(context, layer, out.cols()));
  if (!layer.steps.ChangeX()) layer.multiplied = layer.steps.x;
  const bool has_rows = layer.multiplied.defined();
  if (!has_rows && (layer.is_recorded || !is_narrow)) layer.multiplied = layer.steps.x.EmptyLike();
  if (is_narrow) {
    FusedLayer rest = layer;
    if (has_rows) rest.steps = {.x = layer.multiplied};
    ApplyNarrow(context, rest, out);
  } else {
    if (!has_rows) ApplySteps(context, layer.steps, layer.multiplied);
    Multiply(context, layer, out, sequel);
  }
}

void ApplyLayerBackward(CudaContext& context, const FusedLayer& layer,
                        const LayerGradients& gradients) {
  const RowSteps& steps = layer.steps;
  const int64_t in = layer.weight.cols();
  const bool goes_on = steps.ChangeGradient() || gradients.dx.before.defined();
  const bool is_wide =
      goes_on && FillsWideTiles(context, layer, in) && (!steps.norm || in <= kMostWideNormCols);
  const Product product = {Plain(gradients.dsums), Plain(layer.weight), gradients.dx.after};
  if (FitsNarrow(layer)) {
    ApplyNarrowBackward(context, layer, gradients);
  } else if (is_wide) {
    ApplyWideBackward(context, layer, gradients);
  } else if (!steps.ChangeGradient()) {
    GemmOnto(context, product, gradients.dx.before);
  } else {
    const Tensor dmultiplied = layer.multiplied.EmptyLike();
    GemmOnto(context, {product.a, product.b, dmultiplied}, gradients.dmultiplied);
    ApplyStepsBackward(context, steps, dmultiplied, gradients);
  }
}

}  // namespace reel::internal
