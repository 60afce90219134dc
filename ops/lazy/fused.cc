// A chain as one op on the tape. Which kernels run it is decided in layer_cuda.cc.
#include <string>

#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/internal/lazy_chain.h"
#include "reel/ops/internal/mma/panel.h"
#include "reel/ops/internal/weight_gradients.h"
#include "reel/ops/lazy/layer_kernels.h"

namespace reel::internal {
namespace {

// Whether `tensor`, if it is defined, is rows like those of `x` for the kernels.
bool AreRows(const Tensor& tensor, int64_t cols, const Tensor& x) {
  return !tensor.defined() || (tensor.shape() == Shape{x.rows(), cols} &&
                               tensor.device() == x.device() && Panel::Fits(tensor));
}

// Of what the steps before the layer make.
int64_t WidthOf(const Chain& chain) { return chain.x.cols() / (chain.swiglu ? 2 : 1); }

// As in "Silu+Dropout+Linear+Add".
std::string NameOf(const Chain& chain) {
  const auto part = [](bool present, const char* text) { return std::string(present ? text : ""); };
  const std::string name =
      part(chain.norm_epsilon.has_value(), "+LayerNorm") + part(chain.silu, "+Silu") +
      part(chain.factor.defined(), "+Multiply") + part(chain.swiglu, "+SwiGlu") +
      part(chain.dropout_rate.has_value(), "+Dropout") + part(chain.weight.defined(), "+Linear") +
      part(chain.silu_after, "+Silu") + part(chain.residual.defined(), "+Add");
  return name.empty() ? name : name.substr(1);
}

// Those before the layer, or all if there is none. It draws the noise.
RowSteps StepsOf(const Chain& chain) {
  const int64_t width = WidthOf(chain);
  RowSteps steps = {.x = chain.x.Columns(0, width),
                    .silu = chain.silu || chain.swiglu,
                    .factor = chain.swiglu ? chain.x.Columns(width, 2 * width) : chain.factor,
                    .residual = chain.weight.defined() ? Tensor() : chain.residual};
  if (chain.norm_epsilon) steps.norm = NormRule::OfLayer(width, *chain.norm_epsilon);
  if (chain.dropout_rate) {
    const std::optional<Noise> noise = Context::For(chain.x.device()).DrawNoise();
    if (*chain.dropout_rate > 0) steps.noise = noise;
    steps.dropout_rate = *chain.dropout_rate;
  }
  return steps;
}

StepGradients GradientsOf(const RowSteps& steps, Gradient& dx, Gradient& dfactor) {
  return {dx.Rewrite(), steps.factor.defined() ? dfactor.OverwriteSloped() : Gradient::Sloped()};
}

Tensor FusedSteps(const Chain& chain, const std::string& name) {
  RowSteps steps = chain.prepared ? chain.prepared->steps : StepsOf(chain);
  if (!steps.ChangeX()) return chain.x;
  Tensor out = chain.prepared ? chain.prepared->rows : steps.x.EmptyLike();
  if (!chain.prepared) DispatchOnCuda(out, [&](auto& context) { ApplySteps(context, steps, out); });

  const Tensor inputs[] = {steps.x, steps.factor, std::exchange(steps.residual, {})};
  if (!steps.NeedX()) steps.x = {};
  Record(name, out, inputs,
         [steps](const Tensor& dout, Gradient& dx, Gradient& dfactor, Gradient& dresidual) {
           dresidual.Add(dout);
           if (!steps.ChangeGradient()) return dx.Add(dout);
           DispatchOnCuda(dout, [&](auto& context) {
             ApplyStepsBackward(context, steps, AsPanelTensor(dout),
                                GradientsOf(steps, dx, dfactor));
           });
         });
  return out;
}

void RecordSlopes(Tape& tape, const std::string& name, const Tensor& out, const Tensor& slopes) {
  const auto offer = std::make_shared<const Tensor>(slopes);
  Record(name, out, {slopes}, [offer](const Tensor& dout, Gradient& dsums) {
    const auto [before, after] = dsums.Rewrite();
    const RowSteps steps = {.x = AsPanelTensor(dout), .factor = *offer, .residual = before};
    DispatchOnCuda(dout, [&](auto& context) { ApplySteps(context, steps, after); });
  });
  tape.OfferSlopes(out, offer);
}

// Has the kernel that writes `out` also take the first steps of `next`, where that pays.
Sequel SequelOf(const FusedLayer& layer, const Tensor& out, Chain* next) {
  if (next == nullptr || next->norm_epsilon) return {};
  next->x = out;
  if (!FusesRest(*next) || !FusesResidual(*next) ||
      !TryOnCuda(out, [&](auto& context) { return TakesSequel(context, layer); }))
    return {};
  const RowSteps steps = StepsOf(*next);
  next->prepared = {steps, steps.ChangeX() ? steps.x.EmptyLike() : steps.x};
  return steps.ChangeX() ? Sequel{steps, next->prepared->rows} : Sequel();
}

Tensor FusedLinear(const Chain& chain, const std::string& name, Chain* next) {
  FusedLayer layer = {.steps = chain.prepared ? chain.prepared->steps : StepsOf(chain),
                      .weight = Rounded(chain.weight, DType::kBF16),
                      .bias = chain.bias,
                      .silu_after = chain.silu_after,
                      .residual = chain.residual,
                      .multiplied = chain.prepared ? chain.prepared->rows : Tensor()};
  const Tensor& x = layer.steps.x;
  const Tensor inputs[] = {x, layer.steps.factor, chain.weight, chain.bias, chain.residual};
  Tape* tape = Tape::Recording(inputs);
  layer.is_recorded = tape != nullptr;
  Tensor out = x.EmptyLike({x.rows(), chain.weight.rows()}, x.dtype());
  const Sequel sequel = SequelOf(layer, out, next);
  DispatchOnCuda(out, [&](auto& context) { ApplyLayer(context, layer, out, sequel); });
  if (tape == nullptr) return out;

  layer.residual = {};  // which the backward pass has no use for
  const Tensor slopes = std::exchange(layer.slopes, {});
  if (slopes.defined()) layer.silu_after = false;
  // No op reads the sums before a SiLU, so on the tape its slopes can stand for them.
  Record(name, slopes.defined() ? slopes : out, inputs,
         [layer, later = WeightGradients::Of(*tape)](const Tensor& dout, Gradient& dx,
                                                     Gradient& dfactor, Gradient& dweight,
                                                     Gradient& dbias, Gradient& dresidual) {
           const Tensor aligned = AsPanelTensor(dout);
           const LayerGradients gradients = {GradientsOf(layer.steps, dx, dfactor), aligned,
                                             layer.silu_after ? dout.EmptyLike() : aligned};
           DispatchOnCuda(dout,
                          [&](auto& context) { ApplyLayerBackward(context, layer, gradients); });
           dresidual.Add(dout);
           later->Add(gradients.dsums, layer.multiplied, dweight, dbias);
         });
  if (slopes.defined()) RecordSlopes(*tape, name, out, slopes);
  return out;
}

}  // namespace

bool FusesNorm(const Chain& chain) {
  return chain.x.cols() <= RowSteps::kMostNormCols && chain.norm_epsilon > 0;
}

bool FusesResidual(const Chain& chain) {
  return AreRows(chain.residual, chain.weight.defined() ? chain.weight.rows() : WidthOf(chain),
                 chain.x);
}

// Anything that the separate ops would refuse is left for them to report.
bool FusesRest(const Chain& chain) {
  const Tensor& x = chain.x;
  const Tensor& weight = chain.weight;
  if (x.rank() != 2 || x.size() == 0 || !Panel::Fits(x)) return false;
  const int64_t in = WidthOf(chain);
  const double rate = chain.dropout_rate.value_or(0);
  return in % Panel::kChunkCols == 0 && AreRows(chain.factor, in, x) && rate >= 0 && rate < 1 &&
         (!weight.defined() || (WeightGradients::Suits(weight, chain.bias) && weight.cols() == in &&
                                weight.device() == x.device()));
}

Tensor Fused(const Chain& chain, Chain* next) {
  const std::string name = NameOf(chain);
  if (name.empty()) return chain.x;
  const TraceScope trace(name);
  return chain.weight.defined() ? FusedLinear(chain, name, next) : FusedSteps(chain, name);
}

}  // namespace reel::internal
