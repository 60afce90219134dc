#include <string>
#include <utility>
#include <vector>

#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/internal/mma/panel.h"
#include "reel/ops/lazy/chain.h"
#include "reel/ops/lazy/fused_linear_kernels.h"

namespace reel::internal {
namespace {

// A layer's weights are too few to keep a GPU busy, unless its rows are cut into so many parts that
// adding those up costs more than the products. So the layers of a pass wait for each other.
class WeightGradients final : public DeferredWork {
 public:
  void Add(WeightGradient layer) {
    if (layers_.size() == kMostWeightGradients) Finish();
    layers_.push_back(std::move(layer));
  }

  void Finish() override {
    if (layers_.empty()) return;
    const TraceScope trace("LinearWeights", Pass::kBackward);
    const std::vector<WeightGradient> layers = std::exchange(layers_, {});
    DispatchOnCuda(layers[0].dsums, [&](auto& context) { WriteWeightGradients(context, layers); });
  }

 private:
  std::vector<WeightGradient> layers_;
};

// Whether the kernels can take `tensor`, if it is defined, and its gradient, which has its layout.
bool Is(const Tensor& tensor, DType dtype, const Shape& shape, Device device) {
  return !tensor.defined() ||
         (tensor.dtype() == dtype && tensor.shape() == shape && tensor.device() == device &&
          mma::Panel::HasChunks(tensor) && tensor.layout().offset % mma::Panel::kChunkCols == 0);
}

// Anything that the separate ops would refuse is left for them to report.
bool Suits(const Chain& chain) {
  const Tensor& x = chain.x;
  if (!chain.linear || x.rank() != 2 || chain.linear->weight.rank() != 2 || !x.device().is_cuda())
    return false;
  const auto& [weight, bias] = *chain.linear;
  const Device device = x.device();
  const int64_t rows = x.rows();
  const int64_t in = weight.cols();
  const int64_t out = weight.rows();
  const bool norm_narrows = chain.norm_epsilon && x.dtype() == DType::kF32 &&
                            Context::For(device).precision() == DType::kBF16;
  const double rate = chain.dropout_rate.value_or(0);
  return rows > 0 && in > 0 && in <= (chain.norm_epsilon ? kWidestFusedNorm : kMostFusedInputs) &&
         out > 0 && out <= kMostFusedOutputs && out % mma::Panel::kChunkCols == 0 &&
         chain.norm_epsilon.value_or(1) > 0 && rate >= 0 && rate < 1 &&
         Is(x, norm_narrows ? DType::kF32 : DType::kBF16, {rows, chain.swiglu ? 2 * in : in},
            device) &&
         Is(chain.factor, DType::kBF16, {rows, in}, device) &&
         Is(weight, DType::kF32, {out, in}, device) && Is(bias, DType::kF32, {out}, device) &&
         Is(chain.residual, DType::kF32, {rows, out}, device);
}

// As in "Silu+Dropout+Linear+Add".
std::string NameOf(const Chain& chain) {
  const auto part = [](bool present, const char* text) { return std::string(present ? text : ""); };
  return part(chain.norm_epsilon.has_value(), "LayerNorm+") + part(chain.silu, "Silu+") +
         part(chain.factor.defined(), "Multiply+") + part(chain.swiglu, "SwiGlu+") +
         part(chain.dropout_rate.has_value(), "Dropout+") + "Linear" +
         part(chain.silu_after, "+Silu") + part(chain.residual.defined(), "+Add");
}

LayerInput InputOf(const Chain& chain) {
  const Tensor& x = chain.x;
  LayerInput input = {.x = x, .silu = chain.silu, .factor = chain.factor};
  if (chain.swiglu) {
    input = {
        .x = x.Columns(0, x.cols() / 2), .silu = true, .factor = x.Columns(x.cols() / 2, x.cols())};
  }
  if (chain.norm_epsilon) input.norm = NormRule::Layer(x.cols(), *chain.norm_epsilon);
  if (chain.dropout_rate) {
    const std::optional<Noise> noise = Context::For(x.device()).DrawNoise();
    input.dropout_rate = *chain.dropout_rate;
    if (input.dropout_rate > 0) input.noise = noise;
  }
  return input;
}

// What the backward pass keeps, and does.
struct Backward {
  void operator()(const Tensor& dout, Gradient& dx, Gradient& dfactor, Gradient& dweight,
                  Gradient& dbias, Gradient& dresidual) const {
    const bool trains = dweight || dbias;
    const bool transforms = sums.defined() || dout.dtype() != DType::kBF16;
    const FusedBackward pass = {
        .input = input,
        .weight = weight,
        .sums = sums,
        .dout = mma::Panel::HasChunks(dout) ? dout : dout.Clone(),
        .dsums = trains && transforms ? dout.EmptyLike(dout.shape(), DType::kBF16) : Tensor(),
        .dx = dx.OverwriteOrAdd(),
        .dfactor = input.factor.defined() ? dfactor.Overwrite() : Tensor()};
    DispatchOnCuda(dout, [&](auto& context) { ApplyFusedBackward(context, pass); });
    dresidual.Add(dout);
    if (!trains) return;
    later->Add({.dsums = transforms ? pass.dsums : pass.dout,
                .multiplied = multiplied,
                .dweight = dweight.OverwriteLater(later),
                .dbias = dbias ? dbias.OverwriteLater(later) : Tensor()});
  }

  LayerInput input;
  Tensor weight;
  Tensor multiplied;
  Tensor sums;
  std::shared_ptr<WeightGradients> later;
};

}  // namespace

std::optional<Tensor> TryFusedLinear(const Chain& chain) {
  if (!chain.linear || !Suits(chain)) return std::nullopt;
  const std::string name = NameOf(chain);
  const TraceScope trace(name);
  const auto& [weight, bias] = *chain.linear;
  const LayerInput input = InputOf(chain);
  const Tensor inputs[] = {input.x, input.factor, weight, bias, chain.residual};
  Tape* tape = Tape::Recording(inputs);
  const auto rows_of = [&](int64_t cols, DType dtype = DType::kBF16) {
    return input.x.EmptyLike({input.x.rows(), cols}, dtype);
  };
  const FusedForward pass = {
      .input = input,
      .weight = Tape::Rounded(weight, DType::kBF16),
      .bias = bias,
      .silu = chain.silu_after,
      .residual = chain.residual,
      .out = rows_of(weight.rows(), chain.residual.defined() ? DType::kF32 : DType::kBF16),
      .multiplied = tape != nullptr && !input.IsPlain() ? rows_of(weight.cols()) : Tensor(),
      .sums = tape != nullptr && chain.silu_after ? rows_of(weight.rows()) : Tensor()};
  DispatchOnCuda(pass.out, [&](auto& context) { ApplyFused(context, pass); });
  if (tape != nullptr) {
    Record(name, pass.out, inputs,
           Backward{input, pass.weight, input.IsPlain() ? input.x : pass.multiplied, pass.sums,
                    tape->Deferred<WeightGradients>()});
  }
  return pass.out;
}

}  // namespace reel::internal
