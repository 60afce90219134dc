#include "reel/ops/loss/loss.h"

#include <utility>
#include <vector>

#include "reel/core/profile.h"
#include "reel/ops/internal/dispatch_indices.h"
#include "reel/ops/loss/blocks_cpu.h"
#include "reel/ops/loss/passes.h"

namespace reel {
namespace {

using internal::kLossOp;
using internal::RequireExactly;
using internal::RequireIds;
using internal::StatesShape;

internal::LossTerms CheckedTerms(const StatesShape& states, int64_t items,
                                 const SparseTargets& targets, const Tensor& row_weights,
                                 const LinearSoftmaxLossOptions& options) {
  const Device device = states.device;
  const Shape entries = {states.rows, targets.ids.cols()};
  RequireIds(kLossOp, "targets.ids", targets.ids, entries, device, items);
  RequireExactly(kLossOp, "targets.weights", targets.weights, DType::kF32, entries, device);
  RequireExactly(kLossOp, "row_weights", row_weights, DType::kF32, {states.rows}, device);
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

// Each row's entries of `a` and then those of `b`. If they `alternate`, both start a row of their
// own.
SparseTargets JoinTargets(std::string_view op, const SparseTargets& a, const SparseTargets& b,
                          double b_weight, bool alternate) {
  for (const SparseTargets* part : {&a, &b}) {
    const Shape shape = {a.ids.rows(), part->ids.cols()};
    RequireExactly(op, "ids", part->ids, DType::kI32, shape, a.ids.device());
    RequireExactly(op, "weights", part->weights, DType::kF32, shape, a.ids.device());
    internal::RequireConstant(op, "weights", part->weights);
  }
  const int64_t widest = std::max(a.ids.cols(), b.ids.cols());
  const Shape shape = alternate ? Shape{2 * a.ids.rows(), widest}
                                : Shape{a.ids.rows(), a.ids.cols() + b.ids.cols()};
  SparseTargets joined = {a.ids.EmptyLike(shape, DType::kI32), a.ids.EmptyLike(shape, DType::kF32)};
  internal::DispatchIndices(joined.ids, shape.size(),
                            internal::TargetJoiner{.a = internal::TargetJoiner::Part(a),
                                                   .b = internal::TargetJoiner::Part(b),
                                                   .b_weight = static_cast<float>(b_weight),
                                                   .b_begin = alternate ? widest : a.ids.cols(),
                                                   .span = shape.cols() * (alternate ? 2 : 1),
                                                   .ids = joined.ids.data<int32_t>(),
                                                   .weights = joined.weights.data<float>()});
  return joined;
}

}  // namespace

SparseTargets MixTargets(const SparseTargets& a, const SparseTargets& b, double b_weight) {
  constexpr std::string_view kOp = "MixTargets";
  const TraceScope trace(kOp);
  return JoinTargets(kOp, a, b, b_weight, false);
}

SparseTargets AlternateTargets(const SparseTargets& a, const SparseTargets& b, double b_weight) {
  constexpr std::string_view kOp = "AlternateTargets";
  const TraceScope trace(kOp);
  return JoinTargets(kOp, a, b, b_weight, true);
}

bool KeepsScoresOnChip(int64_t dim) {
  const Tensor none = Tensor::Empty({0}, Context::Current().precision());
  return none.dtype() == DType::kBF16 && dim % 8 == 0 &&
         internal::TryOnCuda(none, [&](auto& context) { return FitsSweeps(context, dim); });
}

int64_t BytesOfStoredWeights(int64_t rows, int64_t items, int64_t dim) {
  const Context& context = Context::Current();
  return SuitsStoring(StatesShape{rows, dim, context.precision(), context.device()}, items)
             ? SizeOf(DType::kBF16) * std::min(rows * items, internal::kMostStoredWeights)
             : 0;
}

struct FullSoftmaxLoss::Plan {
  StatesShape states;
  Tensor table;
  // A PaddedTable.
  Tensor rounded;
  internal::LossTerms terms;
  // What `terms` points into.
  SparseTargets targets;
  Tensor row_weights;
  LinearSoftmaxLossOptions options;
  std::optional<internal::SweptLoss> swept;
};

FullSoftmaxLoss::FullSoftmaxLoss(DType dtype, const Tensor& table, const SparseTargets& targets,
                                 const Tensor& row_weights,
                                 const LinearSoftmaxLossOptions& options) {
  const TraceScope trace(kLossOp);
  internal::RequireMatrix(kLossOp, "table", table);
  Require(!options.candidates.defined(), kLossOp, "a full softmax takes no candidates");
  const StatesShape states = {row_weights.size(), table.cols(), dtype, table.device()};
  const SparseTargets narrow = {internal::NarrowIds(kLossOp, targets.ids), targets.weights};
  Plan plan = {.states = states,
               .table = table,
               .terms = CheckedTerms(states, table.rows(), narrow, row_weights, options),
               .targets = narrow,
               .row_weights = row_weights,
               .options = options};
  plan.rounded = internal::PaddedTable(table, dtype);
  if (SuitsSweeps(states, plan.terms))
    plan.swept = PrepareSweeps(plan.rounded.Rows(0, table.rows()), plan.terms);
  plan_ = std::make_shared<Plan>(std::move(plan));
}

Tensor FullSoftmaxLoss::operator()(const Tensor& states) const {
  const TraceScope trace(kLossOp);
  const auto& [shape, table, rounded, terms, targets, row_weights, options, swept] = *plan_;
  internal::RequireScorable(kLossOp, states, table);
  Require(states.rows() == shape.rows, kLossOp, states, " must have ", shape.rows, " rows");
  if (states.dtype() != shape.dtype)
    return FullSoftmaxLoss(states.dtype(), table, targets, row_weights, options)(states);
  const DType sum_type = SumType(states.dtype());
  const Tensor losses = states.EmptyLike({states.rows(), 1}, sum_type);
  const Tensor states_gradient = internal::GradientBuffer(states, states.shape(), states.dtype());
  internal::TableGradient table_gradient;
  if (!swept) table_gradient.tiled = internal::GradientBuffer(table, rounded.shape(), sum_type);
  if (swept) {
    table_gradient.swept = SweepOnce(*swept, states, [&](auto& context, const auto& laid_out) {
      SweepTable(context, laid_out, losses, states_gradient);
    });
  } else if (SuitsStoring(shape, terms.items)) {
    DifferentiateByStoring(states, rounded, terms, losses, states_gradient, table_gradient.tiled,
                           [](auto& context, const auto& stored) { WeighItems(context, stored); });
  } else if (SuitsBlocks(states, terms)) {
    internal::DifferentiateByBlocks(
        {terms, states, rounded, losses, states_gradient, table_gradient.tiled});
  } else {
    internal::DifferentiateByTiles(
        states, {states, rounded}, losses, states_gradient, table_gradient.tiled,
        [&](auto& context, const auto& tile) { SoftmaxLoss(context, terms, tile); });
  }

  Tensor loss = internal::SumOfLosses(losses);
  Record(kLossOp, loss, {states, table},
         [states_gradient, table_gradient](const Tensor& dy, Gradient& dstates, Gradient& dtable) {
           internal::Contribute(states_gradient, dy, dstates);
           if (dtable) table_gradient.Write(dy, dtable.OverwriteOrAdd());
         });
  return loss;
}

Tensor LinearSoftmaxLoss(const Tensor& states, const Tensor& table, const SparseTargets& targets,
                         const Tensor& row_weights, const LinearSoftmaxLossOptions& options) {
  const TraceScope trace(kLossOp);
  internal::RequireScorable(kLossOp, states, table);
  RequireExactly(kLossOp, "row_weights", row_weights, DType::kF32, {states.rows()},
                 states.device());
  if (!options.candidates.defined())
    return FullSoftmaxLoss(states.dtype(), table, targets, row_weights, options)(states);
  const Tensor ids = internal::NarrowIds(kLossOp, targets.ids);
  const internal::LossTerms terms = CheckedTerms(StatesShape::Of(states), table.rows(),
                                                 {ids, targets.weights}, row_weights, options);
  return internal::SampledLoss(states, table, terms, ids, options);
}

}  // namespace reel
