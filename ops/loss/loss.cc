#include "reel/ops/loss/loss.h"

#include <utility>
#include <vector>

#include "reel/core/profile.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/loss/blocks_cpu.h"
#include "reel/ops/loss/passes.h"

namespace reel {
namespace {

using internal::kLossOp;
using internal::RequireExactly;
using internal::RequireIds;

internal::LossTerms CheckedTerms(const Tensor& states, int64_t items, const SparseTargets& targets,
                                 const Tensor& row_weights,
                                 const LinearSoftmaxLossOptions& options) {
  const Device device = states.device();
  const Shape entries = {states.rows(), targets.ids.cols()};
  RequireIds(kLossOp, "targets.ids", targets.ids, entries, device, items);
  RequireExactly(kLossOp, "targets.weights", targets.weights, DType::kF32, entries, device);
  RequireExactly(kLossOp, "row_weights", row_weights, DType::kF32, {states.rows()}, device);
  internal::RequireConstant(kLossOp, "targets.weights", targets.weights);
  internal::RequireConstant(kLossOp, "row_weights", row_weights);
  Require(entries.cols() <= SparseTargets::kMaxEntries, kLossOp, entries.cols(),
          " targets a row exceed the limit of ", SparseTargets::kMaxEntries);

  internal::LossTerms terms = internal::TermsOf(states, items, options);
  terms.ids = Matrix<const int32_t>(targets.ids);
  terms.weights = Matrix<const float>(targets.weights);
  terms.row_weights = row_weights.data<float>();
  return terms;
}

// `kept` holds the tensors of `terms` that the backward pass reads.
Tensor FullLoss(const Tensor& states, const Tensor& table, const internal::LossTerms& terms,
                std::vector<Tensor> kept) {
  const DType sum_type = SumType(states.dtype());
  const Tensor losses = states.EmptyLike({states.rows(), 1}, sum_type);
  const Tensor states_gradient = internal::GradientBuffer(states, states.shape(), states.dtype());
  internal::TableGradient table_gradient;
  if (SuitsSweeps(states, terms)) {
    table_gradient.swept =
        SweepOnce(states, table, terms, [&](auto& context, const auto& laid_out) {
          SweepTable(context, laid_out, losses, states_gradient);
        });
  } else if (SuitsBlocks(states, terms)) {
    table_gradient.tiled = internal::GradientBuffer(table, table.shape(), sum_type);
    internal::DifferentiateByBlocks(
        {terms, states, table.To(states.dtype()), losses, states_gradient, table_gradient.tiled});
  } else {
    const internal::ScoreTiles tiles(states, table);
    table_gradient.tiled = internal::GradientBuffer(table, tiles.table().shape(), sum_type);
    internal::DifferentiateByTiles(
        states, tiles, losses, states_gradient, table_gradient.tiled,
        [&](auto& context, const auto& tile) { SoftmaxLoss(context, terms, tile); });
  }

  Tensor loss = internal::SumOfLosses(losses);
  Record(kLossOp, loss, {states, table},
         [states_gradient, table_gradient, kept = std::move(kept)](
             const Tensor& dy, Gradient& dstates, Gradient& dtable) {
           if (dstates) internal::Contribute(states_gradient, dy, dstates.OverwriteOrAdd());
           if (dtable) table_gradient.Write(dy, dtable.OverwriteOrAdd());
         });
  return loss;
}

Tensor SideBySide(const Tensor& left, const Tensor& right) {
  Tensor both = left.EmptyLike({left.rows(), left.cols() + right.cols()}, left.dtype());
  both.Columns(0, left.cols()).CopyFrom(left);
  both.Columns(left.cols(), both.cols()).CopyFrom(right);
  return both;
}

}  // namespace

SparseTargets MixTargets(const SparseTargets& a, const SparseTargets& b, double b_weight) {
  const TraceScope trace("MixTargets");
  for (const SparseTargets* part : {&a, &b}) {
    const Shape shape = {a.ids.rows(), part->ids.cols()};
    RequireExactly("MixTargets", "ids", part->ids, DType::kI32, shape, a.ids.device());
    RequireExactly("MixTargets", "weights", part->weights, DType::kF32, shape, a.ids.device());
  }
  return {SideBySide(a.ids, b.ids), SideBySide(a.weights, Scale(b.weights, b_weight))};
}

bool KeepsScoresOnChip(int64_t dim) {
  const Tensor none = Tensor::Empty({0}, Context::Current().precision());
  return none.dtype() == DType::kBF16 && dim % 8 == 0 &&
         internal::TryOnCuda(none, [&](auto& context) { return FitsSweeps(context, dim); });
}

Tensor LinearSoftmaxLoss(const Tensor& states, const Tensor& table, const SparseTargets& targets,
                         const Tensor& row_weights, const LinearSoftmaxLossOptions& options) {
  const TraceScope trace(kLossOp);
  internal::RequireScorable(kLossOp, states, table);
  const Tensor ids = internal::NarrowIds(kLossOp, targets.ids);
  const internal::LossTerms terms =
      CheckedTerms(states, table.rows(), {ids, targets.weights}, row_weights, options);
  if (options.candidates.defined())
    return internal::SampledLoss(states, table, terms, ids, options);
  return FullLoss(states, table, terms, {ids, targets.weights, row_weights});
}

}  // namespace reel
