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

// True of an undefined tensor too.
bool IsHostFloats(const Tensor& tensor, const Shape& shape) {
  return !tensor.defined() ||
         (tensor.shape() == shape && tensor.dtype() == DType::kF32 && !tensor.device().is_cuda());
}

// Of what the steps before the layer make.
int64_t WidthOf(const Chain& chain) { return chain.x.cols() / (chain.swiglu ? 2 : 1); }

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
           if (!steps.ChangeGradient()) {
             dx.Add(dout);
             return;
           }
           DispatchOnCuda(dout, [&](auto& context) {
             ApplyStepsBackward(context, steps, AsPanelTensor(dout),
                                GradientsOf(steps, dx, dfactor));
           });
         });
  return out;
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
  if (!steps.ChangeX()) return {};
  const bool is_recorded =
      layer.is_recorded ||
      Tape::Recording({next->factor, next->weight, next->bias, next->residual}) != nullptr;
  return {steps, next->prepared->rows, is_recorded && steps.NeedX()};
}

// The forward pass of a chain with a layer, and what its backward pass needs.
class FusedLinear {
 public:
  // With `keeps_rows`, it writes those that it multiplies even where no tape needs them.
  FusedLinear(const Chain& chain, Chain* next, bool keeps_rows = false)
      : layer_{.steps = chain.prepared ? chain.prepared->steps : StepsOf(chain),
               .weight = Rounded(chain.weight, DType::kBF16),
               .bias = chain.bias,
               .silu_after = chain.silu_after,
               .residual = chain.residual,
               .multiplied = chain.prepared ? chain.prepared->rows : Tensor()},
        inputs_{layer_.steps.x, layer_.steps.factor, chain.weight, chain.bias, chain.residual},
        tape_(Tape::Recording(inputs_)),
        out_(chain.x.EmptyLike({chain.x.rows(), chain.weight.rows()}, chain.x.dtype())) {
    layer_.is_recorded = tape_ != nullptr || keeps_rows;
    const Sequel sequel = SequelOf(layer_, out_, next);
    DispatchOnCuda(out_, [&](auto& context) { ApplyLayer(context, layer_, out_, sequel); });
    layer_.residual = {};  // which the backward pass has no use for
    slopes_ = std::exchange(layer_.slopes, {});
    if (slopes_.defined()) layer_.silu_after = false;
  }

  Tensor Record(const std::string& name) const {
    if (tape_ == nullptr) return out_;
    reel::Record(name, Sums(), inputs_,
                 [backward = Backward()](const Tensor& dout, auto&... gradients) {
                   backward(dout, {}, gradients...);
                 });
    return RecordSilu(name);
  }

  // The multiplied rows are a result too. Their op comes first on the tape, and so can go back from
  // both results at once.
  std::pair<Tensor, Tensor> RecordWithRows(const std::string& name) const {
    if (tape_ == nullptr) return {layer_.multiplied, out_};
    const auto dout = std::make_shared<Tensor>();
    reel::Record(name, layer_.multiplied, inputs_,
                 [backward = Backward(), dout](const Tensor& drows, auto&... gradients) {
                   backward(*dout, AsPanelTensor(drows), gradients...);
                 });
    reel::Record(name, Sums(), {layer_.multiplied},
                 [dout](const Tensor& dy, Gradient& /*drows*/) { *dout = dy; });
    return {layer_.multiplied, RecordSilu(name)};
  }

 private:
  // No op reads the sums before a SiLU, so on the tape its slopes can stand for them.
  const Tensor& Sums() const { return slopes_.defined() ? slopes_ : out_; }

  struct Pass {
    void operator()(const Tensor& dout, const Tensor& dmultiplied, Gradient& dx, Gradient& dfactor,
                    Gradient& dweight, Gradient& dbias, Gradient& dresidual) const {
      const Tensor aligned = AsPanelTensor(dout);
      const LayerGradients gradients = {GradientsOf(layer.steps, dx, dfactor), aligned,
                                        layer.silu_after ? dout.EmptyLike() : aligned, dmultiplied};
      DispatchOnCuda(dout, [&](auto& context) { ApplyLayerBackward(context, layer, gradients); });
      dresidual.Add(dout);
      later->Add(gradients.dsums, layer.multiplied, dweight, dbias);
    }

    FusedLayer layer;
    std::shared_ptr<WeightGradients> later;
  };

  Pass Backward() const { return {layer_, WeightGradients::Of(*tape_)}; }

  Tensor RecordSilu(const std::string& name) const {
    if (!slopes_.defined()) return out_;
    const auto offer = std::make_shared<const Tensor>(slopes_);
    reel::Record(name, out_, {slopes_}, [offer](const Tensor& dout, Gradient& dsums) {
      const auto [before, after] = dsums.Rewrite();
      const RowSteps steps = {.x = AsPanelTensor(dout), .factor = *offer, .residual = before};
      DispatchOnCuda(dout, [&](auto& context) { ApplySteps(context, steps, after); });
    });
    tape_->OfferSlopes(out_, offer);
    return out_;
  }

  FusedLayer layer_;
  Tensor inputs_[5];  // NOLINT(modernize-use-default-member-init): they come from the chain.
  Tape* tape_;
  Tensor out_;
  Tensor slopes_;
};

}  // namespace

std::string NameOf(const Chain& chain) {
  const auto part = [](bool present, const char* text) { return std::string(present ? text : ""); };
  const std::string name =
      part(chain.norm_epsilon.has_value(), "+LayerNorm") + part(chain.silu, "+Silu") +
      part(chain.factor.defined(), "+Multiply") + part(chain.swiglu, "+SwiGlu") +
      part(chain.dropout_rate.has_value(), "+Dropout") + part(chain.weight.defined(), "+Linear") +
      part(chain.silu_after, "+Silu") + part(chain.residual.defined(), "+Add");
  return name.empty() ? name : name.substr(1);
}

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

bool IsLayerInHostFloats(const Chain& chain) {
  const Tensor& weight = chain.weight;
  if (!chain.x.defined() || weight.rank() != 2) return false;
  const int64_t rows = chain.x.rows();
  const int64_t in = weight.cols();
  const double rate = chain.dropout_rate.value_or(0);
  return IsHostFloats(weight, weight.shape()) &&
         IsHostFloats(chain.x, {rows, chain.swiglu ? 2 * in : in}) &&
         IsHostFloats(chain.factor, {rows, in}) && IsHostFloats(chain.bias, {weight.rows()}) &&
         IsHostFloats(chain.residual, {rows, weight.rows()}) &&
         chain.norm_epsilon.value_or(1) > 0 && rate >= 0 && rate < 1;
}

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
  return chain.weight.defined() ? FusedLinear(chain, next).Record(name) : FusedSteps(chain, name);
}

std::pair<Tensor, Tensor> FusedWithRows(const Chain& chain) {
  const std::string name = NameOf(chain);
  const TraceScope trace(name);
  return FusedLinear(chain, nullptr, /*keeps_rows=*/true).RecordWithRows(name);
}

}  // namespace reel::internal
