#include "reel/ops/internal/weight_gradients.h"

#include "reel/core/internal/change_log.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/internal/mma/panel.h"
#include "reel/ops/internal/sum_rows.h"

namespace reel::internal {
namespace {

// Then cuBLASLt is the faster, even with a second pass for the bias.
bool FillsGpuAlone(const Tensor& dsums, const Tensor& inputs) {
  constexpr int64_t kMostWeights = int64_t{1} << 20;
  constexpr int64_t kMostRows = int64_t{1} << 15;
  return dsums.cols() * inputs.cols() > kMostWeights / (inputs.rows() > kMostRows ? 2 : 1);
}

}  // namespace

void WeightGradients::WriteAtOnce(const Tensor& dsums, const Tensor& inputs, Gradient& dweight,
                                  Gradient& dbias) {
  if (dweight) {
    const auto [out, add] = dweight.OverwriteOrAdd();
    Gemm({Transposed(dsums), Plain(inputs), out, add});
  }
  if (dbias) SumRows(dsums, dbias.Overwrite());
}

bool WeightGradients::Suits(const Tensor& weight, const Tensor& bias) {
  const auto fits = [&](const Tensor& parameter) {
    return parameter.dtype() == DType::kF32 && parameter.device() == weight.device() &&
           parameter.contiguous() && Panel::HasChunks(parameter);
  };
  return weight.rank() == 2 && weight.device().is_cuda() && weight.size() > 0 &&
         weight.rows() % Panel::kChunkCols == 0 && weight.rows() <= Panel::kMostCols &&
         fits(weight) && (!bias.defined() || (bias.shape() == Shape{weight.rows()} && fits(bias)));
}

std::shared_ptr<WeightGradients> WeightGradients::Of(const Tape& tape) {
  auto work = tape.hooks().Deferred<WeightGradients>();
  ++work->expected_;
  return work;
}

void WeightGradients::Add(const Tensor& dsums, const Tensor& inputs, Gradient& dweight,
                          Gradient& dbias, const Jagged& convolved) {
  if (!convolved.defined() && FillsGpuAlone(dsums, inputs)) {
    WriteAtOnce(dsums, inputs, dweight, dbias);
  } else if (dweight || dbias) {
    // Here, where the tape notices if they have been changed, and knows whose they are.
    inputs.raw();
    convolved.values().raw();
    if (layers_.size() == kMostAtOnce) Finish();
    const Tensor weights = OverwriteLater(dweight);
    const Tensor biases = dbias ? OverwriteLater(dbias) : Tensor();
    layers_.push_back({AsPanelTensor(dsums), inputs, weights, biases, convolved});
  }
  if (--expected_ == 0 && !layers_.empty() && Aside::Overlaps(dsums.device()))
    aside_.emplace(dsums.device(), [&] { Launch(); });
}

void WeightGradients::Finish() {
  if (!aside_ && !layers_.empty()) Launch();
  Abandon();
}

void WeightGradients::Abandon() noexcept {
  aside_.reset();
  layers_.clear();
}

void WeightGradients::Launch() const {
  const TraceScope trace("LinearWeights", Pass::kBackward);
  // Add has checked each layer's rows, and the op that is running now may be older than they are.
  const ChangeLog::Unguarded unguarded;
  DispatchOnCuda(layers_[0].dsums, [&](auto& context) { WriteWeightGradients(context, layers_); });
}

}  // namespace reel::internal
