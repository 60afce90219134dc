#include "reel/ops/loss/loss.h"

#include <cmath>
#include <utility>
#include <vector>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/internal/mma/panel.h"
#include "reel/ops/internal/score_tiles.h"
#include "reel/ops/internal/sum_rows.h"
#include "reel/ops/loss/loss_kernels.h"

namespace reel {
namespace {

using internal::Gemm;
using internal::Plain;
using internal::RequireExactly;
using internal::RequireIds;
using internal::Transposed;

constexpr std::string_view kOp = "LinearSoftmaxLoss";

internal::LossTerms CheckedTerms(const Tensor& states, int64_t items, const SparseTargets& targets,
                                 const Tensor& row_weights,
                                 const LinearSoftmaxLossOptions& options) {
  const Device device = states.device();
  const Shape entries = {states.rows(), targets.ids.cols()};
  RequireIds(kOp, "targets.ids", targets.ids, entries, device, items);
  RequireExactly(kOp, "targets.weights", targets.weights, DType::kF32, entries, device);
  RequireExactly(kOp, "row_weights", row_weights, DType::kF32, {states.rows()}, device);
  Require(entries.cols() <= SparseTargets::kMaxEntries, kOp, entries.cols(),
          " targets a row exceed the limit of ", SparseTargets::kMaxEntries);
  Require(options.scale > 0 && std::isfinite(options.scale), kOp,
          "the scale must be positive and finite, got ", options.scale);

  internal::LossTerms terms = {.items = items,
                               .scale = options.scale,
                               .ids = internal::Matrix<const int32_t>(targets.ids),
                               .weights = internal::Matrix<const float>(targets.weights),
                               .row_weights = row_weights.data<float>()};
  if (const Jagged& excluded = options.excluded; excluded.defined()) {
    RequireIds(kOp, "excluded", excluded.values(), {states.rows()}, device, items);
    terms.excluded_segments.emplace(excluded.segments());
    terms.excluded_ids = excluded.values().data<int32_t>();
  }
  return terms;
}

// Room for the gradient of `input`, or nothing if the tape has no use for it.
Tensor GradientBuffer(const Tensor& input, const Shape& shape, DType dtype) {
  return Tape::Recording({input}) != nullptr ? input.EmptyLike(shape, dtype) : Tensor();
}

void Contribute(const Tensor& gradient, const Tensor& factor, Gradient& slot) {
  const Gradient::Destination to = slot.OverwriteOrAdd();
  const Tensor unpadded = gradient.Rows(0, to.tensor.rows());
  internal::Dispatch(
      gradient, [&](auto& context) { ScaleInto(context, unpadded, factor, to.tensor, to.add); });
}

Tensor Sum(const Tensor& losses) {
  Tensor loss = losses.EmptyLike({}, losses.dtype());
  internal::SumRows(losses, loss);
  return loss;
}

// The gradients are computed here, while each tile of scores is at hand. The backward pass only
// scales them.
Tensor TiledLoss(const Tensor& states, const Tensor& table, const internal::LossTerms& terms) {
  const internal::ScoreTiles tiles(states, table);
  const DType sum_type = SumType(states.dtype());
  const Tensor losses = states.EmptyLike({states.rows(), 1}, sum_type);
  const Tensor states_gradient = GradientBuffer(states, states.shape(), states.dtype());
  const Tensor table_gradient = GradientBuffer(table, tiles.table().shape(), sum_type);
  if (table_gradient.defined() && states.rows() == 0) table_gradient.SetZero();

  tiles.ForEach([&](internal::RowRange rows, const Tensor& scores) {
    const auto part = [&](const Tensor& whole) { return whole.Rows(rows.begin, rows.end); };
    const Tensor dscores =
        states.dtype() == sum_type ? scores : scores.EmptyLike(scores.shape(), states.dtype());
    internal::Dispatch(scores, [&](auto& context) {
      SoftmaxLoss(context, terms, {rows.begin, scores, dscores, part(losses)});
    });
    if (states_gradient.defined())
      Gemm({Plain(dscores), Plain(tiles.table()), part(states_gradient)});
    if (table_gradient.defined()) {
      Gemm({.a = Transposed(dscores),
            .b = Plain(part(states)),
            .out = table_gradient,
            .add = rows.begin > 0});
    }
  });

  Tensor loss = Sum(losses);
  Record(kOp, loss, {states, table},
         [states_gradient, table_gradient](const Tensor& dy, Gradient& dstates, Gradient& dtable) {
           if (dstates) Contribute(states_gradient, dy, dstates);
           if (dtable) Contribute(table_gradient, dy, dtable);
         });
  return loss;
}

// Beside their sums, the sweeps keep a byte for so many pairs of a row and an item. Where that
// would be too much, tiles take over.
bool SuitsSweeps(const Tensor& states, const internal::LossTerms& terms) {
  constexpr int64_t kMostBytes = int64_t{512} << 20;
  constexpr int64_t kMostItems = int64_t{1} << 26;
  const int64_t pairs_to_a_byte = terms.excluded_segments ? 4 : 256;
  bool suits = internal::mma::Panel::Fits(states) && states.size() > 0 &&
               terms.items <= kMostItems &&
               states.rows() * terms.items / pairs_to_a_byte <= kMostBytes;
  internal::DispatchOnCuda(
      states, [&](auto& context) { suits = suits && FitsSweeps(context, states.cols()); });
  return suits;
}

// `kept` holds the tensors of `terms` that the backward pass reads.
Tensor SweptLoss(const Tensor& states, const Tensor& table, const internal::LossTerms& terms,
                 std::vector<Tensor> kept) {
  constexpr int64_t kWordBits = 64;
  const int64_t rows = internal::RoundUp(states.rows(), kWordBits);
  const int64_t items = internal::RoundUp(table.rows(), kWordBits);
  internal::SweptLoss swept = {.terms = terms,
                               .states = states,
                               .table = internal::mma::AsPanelTensor(table),
                               .row_terms = states.EmptyLike({rows, 2}, DType::kF32)};
  if (terms.excluded_segments) {
    swept.hidden_by_row = states.EmptyLike({items / kWordBits, rows}, DType::kI64);
    swept.hidden_by_item = states.EmptyLike({rows / kWordBits, items}, DType::kI64);
  }
  const Tensor losses = states.EmptyLike({states.rows(), 1}, DType::kF32);
  const Tensor states_gradient = GradientBuffer(states, states.shape(), states.dtype());
  internal::DispatchOnCuda(states, [&](auto& context) {
    MarkHidden(context, swept);
    SweepTable(context, swept, losses, states_gradient);
  });
  // Of the exclusions, the backward pass needs only hidden_by_item.
  swept.hidden_by_row = {};
  swept.terms.excluded_segments.reset();
  swept.terms.excluded_ids = nullptr;

  Tensor loss = Sum(losses);
  Record(kOp, loss, {states, table},
         [swept, states_gradient, kept = std::move(kept)](const Tensor& dy, Gradient& dstates,
                                                          Gradient& dtable) {
           if (dstates) Contribute(states_gradient, dy, dstates);
           if (!dtable) return;
           internal::DispatchOnCuda(
               dy, [&](auto& context) { SweepRows(context, swept, dy, dtable.OverwriteOrAdd()); });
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

Tensor LinearSoftmaxLoss(const Tensor& states, const Tensor& table, const SparseTargets& targets,
                         const Tensor& row_weights, const LinearSoftmaxLossOptions& options) {
  const TraceScope trace(kOp);
  internal::RequireScorable(kOp, states, table);
  Require(states.dtype() != DType::kF16, kOp,
          "the scores' gradients would underflow in the dtype of ", states);
  const internal::LossTerms terms =
      CheckedTerms(states, table.rows(), targets, row_weights, options);
  if (!SuitsSweeps(states, terms)) return TiledLoss(states, table, terms);
  return SweptLoss(states, table, terms, {targets.ids, targets.weights, row_weights});
}

}  // namespace reel
