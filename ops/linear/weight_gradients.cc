#include "reel/ops/internal/weight_gradients.h"

#include <utility>

#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/internal/mma/panel.h"

namespace reel::internal {

bool WeightGradients::Suits(const Tensor& weight, const Tensor& bias) {
  constexpr int64_t kMostWeights = int64_t{1} << 20;
  const auto fits = [&](const Tensor& parameter) {
    return parameter.dtype() == DType::kF32 && parameter.device() == weight.device() &&
           parameter.contiguous() && Panel::HasChunks(parameter);
  };
  return weight.rank() == 2 && weight.device().is_cuda() && weight.size() > 0 &&
         weight.size() <= kMostWeights && weight.rows() % Panel::kChunkCols == 0 && fits(weight) &&
         (!bias.defined() || (bias.shape() == Shape{weight.rows()} && fits(bias)));
}

void WeightGradients::Add(const Tensor& dsums, const Tensor& inputs, Gradient& dweight,
                          Gradient& dbias, int64_t interleaved) {
  if (!dweight && !dbias) return;
  // Here, where the tape notices if they have been changed, and knows whose they are.
  inputs.raw();
  const int64_t outputs = dsums.cols() / interleaved;
  const int64_t in = inputs.cols();
  const Tensor weights = OverwriteLater(dweight).Reshape({outputs, interleaved * in});
  const Tensor biases = dbias ? OverwriteLater(dbias).Reshape({outputs, interleaved}) : Tensor();
  const Tensor aligned = AsPanelTensor(dsums);
  for (int64_t part = 0; part < interleaved; ++part) {
    if (layers_.size() == kMostAtOnce) Finish();
    layers_.push_back({aligned.Columns(part * outputs, (part + 1) * outputs), inputs,
                       weights.Columns(part * in, (part + 1) * in),
                       biases.defined() ? biases.Columns(part, part + 1) : Tensor()});
  }
}

void WeightGradients::Finish() {
  if (layers_.empty()) return;
  const TraceScope trace("LinearWeights", Pass::kBackward);
  const std::vector<WeightGradient> layers = std::exchange(layers_, {});
  DispatchOnCuda(layers[0].dsums, [&](auto& context) { WriteWeightGradients(context, layers); });
}

}  // namespace reel::internal
