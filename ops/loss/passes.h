// The passes over all pairs of a row and a vector, which every form of the softmax loss makes.
#pragma once

#include <cmath>
#include <optional>
#include <string_view>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/internal/tape_hooks.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/internal/mma/panel.h"
#include "reel/ops/internal/score_tiles.h"
#include "reel/ops/internal/sum_rows.h"
#include "reel/ops/loss/loss_kernels.h"

namespace reel::internal {

inline constexpr std::string_view kLossOp = "LinearSoftmaxLoss";
// The sweeps keep a bit for each pair of a row and an item, in words of this size.
inline constexpr int64_t kWordBits = 64;

// What is known of the states before they are there.
struct StatesShape {
  static StatesShape Of(const Tensor& states) {
    return {states.rows(), states.cols(), states.dtype(), states.device()};
  }

  // Whether `can(context)` holds on a GPU whose tensor cores take such rows.
  template <typename Can>
  bool SuitTensorCores(const Can& can) const {
    return dtype == DType::kBF16 && rows > 0 && cols > 0 && cols % Panel::kChunkCols == 0 &&
           TryOnCuda(Tensor::Empty({0}, dtype, device), can);
  }

  int64_t rows;
  int64_t cols;
  DType dtype;
  Device device;
};

// What the options ask, once they are checked. The rows have no targets yet.
inline LossTerms TermsOf(const StatesShape& states, int64_t items,
                         const LinearSoftmaxLossOptions& options) {
  Require(states.dtype != DType::kF16, kLossOp,
          "the scores' gradients would underflow in the dtype of ", states.dtype,
          Shape{states.rows, states.cols});
  Require(options.scale > 0 && std::isfinite(options.scale), kLossOp,
          "the scale must be positive and finite, got ", options.scale);
  const Shape none = {states.rows, 0};
  LossTerms terms = {
      .items = items,
      .scale = options.scale,
      .ids = Matrix<const int32_t>(Tensor::Empty(none, DType::kI32, states.device)),
      .weights = Matrix<const float>(Tensor::Empty(none, DType::kF32, states.device))};
  if (!options.excluded.defined()) return terms;

  const Segments& sequences = options.excluded.segments();
  const Jagged& visits = options.visits;
  const Tensor& ids = options.ExcludedIds();
  RequireIds(kLossOp, "excluded", ids, {ids.rows()}, states.device, items);
  terms.heads = options.heads;
  Require(terms.heads > 0 && sequences.rows() * terms.heads == states.rows &&
              (!visits.defined() || visits.segments().sequences() == sequences.rows()),
          kLossOp, "what is excluded does not match the ", states.rows, " rows of the states");
  terms.excluded_segments.emplace(sequences);
  if (visits.defined()) terms.visits.emplace(visits.segments());
  terms.excluded_ids = ids.data<int32_t>();
  return terms;
}

// Room for the gradient of `input`, or nothing if the tape has no use for it.
inline Tensor GradientBuffer(const Tensor& input, const Shape& shape, DType dtype) {
  return Tape::Recording({input}) != nullptr ? input.EmptyLike(shape, dtype) : Tensor();
}

inline void Contribute(const Tensor& gradient, const Tensor& factor,
                       const Gradient::Destination& to) {
  const Tensor unpadded = gradient.Rows(0, to.tensor.rows());
  Dispatch(gradient,
           [&](auto& context) { ScaleInto(context, unpadded, factor, to.tensor, to.add); });
}

inline void Contribute(const Tensor& gradient, const Tensor& factor, Gradient& to) {
  if (!to) return;
  IsKnownAsOne(factor) ? to.Add(gradient) : Contribute(gradient, factor, to.OverwriteOrAdd());
}

inline Tensor SumOfLosses(const Tensor& losses) {
  Tensor loss = losses.EmptyLike({}, losses.dtype());
  SumRows(losses, loss);
  return loss;
}

// Writes the gradients that are defined, while each tile of scores is at hand. The backward pass
// only scales them. `weigh(context, tile)` turns a tile into its gradient.
template <typename Weigh>
void DifferentiateByTiles(const Tensor& states, const ScoreTiles& tiles, const Tensor& losses,
                          const Tensor& states_gradient, const Tensor& table_gradient,
                          const Weigh& weigh) {
  if (table_gradient.defined() && states.rows() == 0) table_gradient.SetZero();
  tiles.ForEach([&](RowRange rows, const Tensor& scores) {
    const auto part = [&](const Tensor& whole) { return whole.Rows(rows.begin, rows.end); };
    const Tensor dscores = states.dtype() == scores.dtype()
                               ? scores
                               : scores.EmptyLike(scores.shape(), states.dtype());
    Dispatch(scores, [&](auto& context) {
      weigh(context, LossTile{rows.begin, scores, dscores, part(losses)});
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
}

inline bool LeavesSomeOut(const LossTerms& terms) {
  return terms.excluded_segments || terms.log_q != nullptr;
}

// So many weights are stored at a time.
inline constexpr int64_t kMostStoredWeights = int64_t{128} << 20;

inline bool SuitsStoring(const StatesShape& states, int64_t items) {
  return items <= kMostStoredWeights / kWordBits &&
         states.SuitTensorCores([](auto& context) { return context.runs_sm90a(); });
}

// As DifferentiateByTiles, for a PaddedTable. `weigh(context, loss)` fills the results of a
// StoredLoss.
template <typename Weigh>
void DifferentiateByStoring(const Tensor& states, const Tensor& table, const LossTerms& terms,
                            const Tensor& losses, const Tensor& states_gradient,
                            const Tensor& table_gradient, const Weigh& weigh) {
  const Tensor vectors = AsPanelTensor(table);
  const int64_t items = RoundUp(table.rows(), kWordBits);
  const int64_t stretches = CeilDiv(states.rows() * table.rows(), kMostStoredWeights);
  const int64_t most_rows = RoundUp(CeilDiv(states.rows(), stretches), kWordBits);
  for (int64_t begin = 0; begin < states.rows(); begin += most_rows) {
    const int64_t rows = std::min(most_rows, states.rows() - begin);
    const auto part = [&](const Tensor& whole) { return whole.Rows(begin, begin + rows); };
    StoredLoss loss = {.terms = terms,
                       .first_row = begin,
                       .states = AsPanelTensor(part(states)),
                       .table = vectors.Rows(0, terms.items),
                       .weights = states.EmptyLike({rows, items}, DType::kBF16),
                       .factors = part(losses).EmptyLike(),
                       .losses = part(losses)};
    if (LeavesSomeOut(terms))
      loss.hidden_by_row =
          states.EmptyLike({items / kWordBits, RoundUp(rows, kWordBits)}, DType::kI64);
    if (table_gradient.defined()) loss.scaled_states = loss.states.EmptyLike();
    const Tensor weights = loss.weights.Columns(0, table.rows());
    DispatchOnCuda(states, [&](auto& context) {
      MarkHidden(context, terms, begin, loss.hidden_by_row, {});
      weigh(context, loss);
      if (table_gradient.defined())
        Gemm({Transposed(weights), Plain(loss.scaled_states), table_gradient, begin > 0});
      if (!states_gradient.defined()) return;
      Gemm({Plain(weights), Plain(vectors), part(states_gradient)});
      ApplyFactors(context, loss, part(states_gradient));
    });
  }
}

// Beside their sums, the sweeps keep a byte for so many pairs of a row and an item. Where that
// would be too much, tiles take over.
inline bool SuitsSweeps(const StatesShape& states, const LossTerms& terms) {
  constexpr int64_t kMostBytes = int64_t{512} << 20;
  constexpr int64_t kMostItems = int64_t{1} << 26;
  const int64_t pairs_to_a_byte = LeavesSomeOut(terms) ? 4 : 256;
  return terms.items <= kMostItems && states.rows * terms.items / pairs_to_a_byte <= kMostBytes &&
         states.SuitTensorCores([&](auto& context) { return FitsSweeps(context, states.cols); });
}

// All that the sweeps can do without the states.
inline SweptLoss PrepareSweeps(const Tensor& table, const LossTerms& terms) {
  const int64_t rows = RoundUp(terms.ids.rows, kWordBits);
  const int64_t items = RoundUp(table.rows(), kWordBits);
  SweptLoss swept = {.terms = terms, .table = AsPanelTensor(table)};
  if (LeavesSomeOut(terms)) {
    swept.hidden_by_row = table.EmptyLike({items / kWordBits, rows}, DType::kI64);
    swept.hidden_by_item = table.EmptyLike({rows / kWordBits, items}, DType::kI64);
  }
  DispatchOnCuda(table, [&](auto& context) {
    MarkHidden(context, terms, 0, swept.hidden_by_row, swept.hidden_by_item);
    if (terms.log_q == nullptr) SortTargets(context, swept);
  });
  return swept;
}

// Runs `sweep(context, loss)`, the first of the two, and returns what the second needs.
template <typename Sweep>
SweptLoss SweepOnce(SweptLoss swept, const Tensor& states, const Sweep& sweep) {
  swept.states = AsPanelTensor(states);
  swept.pulls = states.EmptyLike({RoundUp(states.rows(), kWordBits), 2}, DType::kF32);
  DispatchOnCuda(states, [&](auto& context) { sweep(context, swept); });
  // Of the exclusions, the backward pass needs only hidden_by_item.
  swept.hidden_by_row = {};
  swept.terms.excluded_segments.reset();
  swept.terms.visits.reset();
  swept.terms.listed.reset();
  swept.terms.excluded_ids = swept.terms.listed_ids = nullptr;
  return swept;
}

// The gradient of the vectors that were scored comes from a second sweep, or else with the tiles.
struct TableGradient {
  void Write(const Tensor& factor, const Gradient::Destination& to) const {
    if (swept) {
      DispatchOnCuda(factor, [&](auto& context) { SweepRows(context, *swept, factor, to); });
    } else {
      Contribute(tiled, factor, to);
    }
  }

  std::optional<SweptLoss> swept;
  Tensor tiled;
};

// LinearSoftmaxLoss with candidates.
Tensor SampledLoss(const Tensor& states, const Tensor& table, const LossTerms& terms,
                   const Tensor& target_ids, const LinearSoftmaxLossOptions& options);

}  // namespace reel::internal
