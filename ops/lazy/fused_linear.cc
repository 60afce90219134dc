#include <string>

#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/internal/lazy_chain.h"
#include "reel/ops/internal/mma/panel.h"
#include "reel/ops/internal/weight_gradients.h"
#include "reel/ops/lazy/fused_linear_kernels.h"

namespace reel::internal {
namespace {

// Whether `tensor`, if it is defined, is rows like those of `x` for the kernels.
bool AreRows(const Tensor& tensor, int64_t cols, const Tensor& x) {
  return !tensor.defined() || (tensor.shape() == Shape{x.rows(), cols} &&
                               tensor.device() == x.device() && Panel::Fits(tensor));
}

// Of those that a layer wider than a strip can take.
bool HasNeighbours(const Chain& chain) {
  return chain.silu || chain.factor.defined() || chain.swiglu || chain.dropout_rate ||
         chain.residual.defined();
}

// As in "Silu+Dropout+Linear+Add".
std::string NameOf(const Chain& chain) {
  const auto part = [](bool present, const char* text) { return std::string(present ? text : ""); };
  return part(chain.norm_epsilon.has_value(), "LayerNorm+") + part(chain.silu, "Silu+") +
         part(chain.factor.defined(), "Multiply+") + part(chain.swiglu, "SwiGlu+") +
         part(chain.dropout_rate.has_value(), "Dropout+") + "Linear" +
         part(chain.silu_after, "+Silu") + part(chain.residual.defined(), "+Add");
}

FusedLayer LayerOf(const Chain& chain) {
  FusedLayer layer = {chain};
  layer.weight = Rounded(chain.weight, DType::kBF16);
  if (const Tensor& x = chain.x; chain.swiglu) {
    layer.x = x.Columns(0, x.cols() / 2);
    layer.silu = true;
    layer.factor = x.Columns(x.cols() / 2, x.cols());
  }
  if (chain.dropout_rate) {
    const std::optional<Noise> noise = Context::For(chain.x.device()).DrawNoise();
    if (*chain.dropout_rate > 0) layer.noise = noise;
  }
  return layer;
}

}  // namespace

bool FusesNorm(const Tensor& x, double epsilon) {
  return x.rank() == 2 && x.cols() <= kStripCols && Panel::Fits(x) && epsilon > 0;
}

bool FusesEnd(const Chain& chain) {
  if (chain.weight.rank() != 2 || chain.x.rank() != 2) return false;
  return chain.silu_after ? chain.weight.cols() <= kStripCols
                          : AreRows(chain.residual, chain.weight.rows(), chain.x);
}

// Anything that the separate ops would refuse is left for them to report.
bool FusesLinear(const Chain& chain) {
  constexpr int64_t kMostSide = 1024;
  const Tensor& x = chain.x;
  if (x.rank() != 2 || x.rows() == 0 || !WeightGradients::Suits(chain.weight, chain.bias))
    return false;
  const int64_t in = chain.weight.cols();
  const double rate = chain.dropout_rate.value_or(0);
  // Each strip of outputs prepares its rows anew, and cuBLASLt has the faster long product.
  const bool pays = in <= kStripCols ||
                    (HasNeighbours(chain) && std::max(in, 2 * chain.weight.rows()) <= kMostSide);
  return pays && x.device() == chain.weight.device() && AreRows(x, chain.swiglu ? 2 * in : in, x) &&
         AreRows(chain.factor, in, x) && rate >= 0 && rate < 1;
}

Tensor FusedLinear(const Chain& chain) {
  const std::string name = NameOf(chain);
  const TraceScope trace(name);
  FusedLayer layer = LayerOf(chain);
  const Tensor& x = layer.x;
  const Tensor inputs[] = {x, layer.factor, chain.weight, chain.bias, chain.residual};
  const Tape* tape = Tape::Recording(inputs);
  if (tape != nullptr) layer.multiplied = layer.MultipliesX() ? x : x.EmptyLike();
  Tensor out = x.EmptyLike({x.rows(), chain.weight.rows()}, x.dtype());
  DispatchOnCuda(out, [&](auto& context) {
    if (!TryApplyToFewRows(context, layer, out)) ApplyFused(context, layer, out);
  });
  if (tape == nullptr) return out;

  layer.residual = {};  // which the backward pass has no use for
  Record(name, out, inputs,
         [layer, later = tape->hooks().Deferred<WeightGradients>()](
             const Tensor& dout, Gradient& dx, Gradient& dfactor, Gradient& dweight,
             Gradient& dbias, Gradient& dresidual) {
           const FusedGradients gradients = {
               .dout = AsPanelTensor(dout),
               .dsums = layer.silu_after && (dweight || dbias) ? dout.EmptyLike() : Tensor(),
               .dx = dx.Rewrite(),
               .dfactor = layer.factor.defined() ? dfactor.Overwrite() : Tensor()};
           DispatchOnCuda(dout,
                          [&](auto& context) { ApplyFusedBackward(context, layer, gradients); });
           dresidual.Add(dout);
           later->Add(layer.silu_after ? gradients.dsums : gradients.dout, layer.multiplied,
                      dweight, dbias);
         });
  return out;
}

}  // namespace reel::internal
