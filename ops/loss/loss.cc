#include "reel/ops/loss/loss.h"

#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/embedding/embedding_kernels.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/dispatch_indices.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/internal/mma/panel.h"
#include "reel/ops/internal/scatter.h"
#include "reel/ops/internal/score_tiles.h"
#include "reel/ops/internal/sum_rows.h"
#include "reel/ops/loss/sampled_kernels.h"

namespace reel {
namespace {

using internal::Gemm;
using internal::Plain;
using internal::RequireExactly;
using internal::RequireIds;
using internal::Transposed;

constexpr std::string_view kLossOp = "LinearSoftmaxLoss";
// The sweeps keep a bit for each pair of a row and an item, in words of this size.
constexpr int64_t kWordBits = 64;

internal::LossTerms CheckedTerms(const Tensor& states, int64_t items, const SparseTargets& targets,
                                 const Tensor& row_weights,
                                 const LinearSoftmaxLossOptions& options) {
  const Device device = states.device();
  const Shape entries = {states.rows(), targets.ids.cols()};
  RequireIds(kLossOp, "targets.ids", targets.ids, entries, device, items);
  RequireExactly(kLossOp, "targets.weights", targets.weights, DType::kF32, entries, device);
  RequireExactly(kLossOp, "row_weights", row_weights, DType::kF32, {states.rows()}, device);
  Require(entries.cols() <= SparseTargets::kMaxEntries, kLossOp, entries.cols(),
          " targets a row exceed the limit of ", SparseTargets::kMaxEntries);
  Require(options.scale > 0 && std::isfinite(options.scale), kLossOp,
          "the scale must be positive and finite, got ", options.scale);

  internal::LossTerms terms = {.items = items,
                               .scale = options.scale,
                               .ids = internal::Matrix<const int32_t>(targets.ids),
                               .weights = internal::Matrix<const float>(targets.weights),
                               .row_weights = row_weights.data<float>()};
  if (const Jagged& excluded = options.excluded; excluded.defined()) {
    RequireIds(kLossOp, "excluded", excluded.values(), {states.rows()}, device, items);
    terms.excluded_segments.emplace(excluded.segments());
    terms.excluded_ids = excluded.values().data<int32_t>();
  }
  return terms;
}

// Room for the gradient of `input`, or nothing if the tape has no use for it.
Tensor GradientBuffer(const Tensor& input, const Shape& shape, DType dtype) {
  return Tape::Recording({input}) != nullptr ? input.EmptyLike(shape, dtype) : Tensor();
}

void Contribute(const Tensor& gradient, const Tensor& factor, const Gradient::Destination& to) {
  const Tensor unpadded = gradient.Rows(0, to.tensor.rows());
  internal::Dispatch(
      gradient, [&](auto& context) { ScaleInto(context, unpadded, factor, to.tensor, to.add); });
}

Tensor SumOfLosses(const Tensor& losses) {
  Tensor loss = losses.EmptyLike({}, losses.dtype());
  internal::SumRows(losses, loss);
  return loss;
}

// Writes the gradients that are defined, while each tile of scores is at hand. The backward pass
// only scales them. `weigh(context, tile)` turns a tile into its gradient.
template <typename Weigh>
void DifferentiateByTiles(const Tensor& states, const internal::ScoreTiles& tiles,
                          const Tensor& losses, const Tensor& states_gradient,
                          const Tensor& table_gradient, const Weigh& weigh) {
  if (table_gradient.defined() && states.rows() == 0) table_gradient.SetZero();
  tiles.ForEach([&](internal::RowRange rows, const Tensor& scores) {
    const auto part = [&](const Tensor& whole) { return whole.Rows(rows.begin, rows.end); };
    const Tensor dscores = states.dtype() == scores.dtype()
                               ? scores
                               : scores.EmptyLike(scores.shape(), states.dtype());
    internal::Dispatch(scores, [&](auto& context) {
      weigh(context, internal::LossTile{rows.begin, scores, dscores, part(losses)});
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

bool LeavesSomeOut(const internal::LossTerms& terms) {
  return terms.excluded_segments || terms.log_q != nullptr;
}

// Beside their sums, the sweeps keep a byte for so many pairs of a row and an item. Where that
// would be too much, tiles take over.
bool SuitsSweeps(const Tensor& states, const internal::LossTerms& terms) {
  constexpr int64_t kMostBytes = int64_t{512} << 20;
  constexpr int64_t kMostItems = int64_t{1} << 26;
  const int64_t pairs_to_a_byte = LeavesSomeOut(terms) ? 4 : 256;
  return internal::Panel::Fits(states) && states.size() > 0 && terms.items <= kMostItems &&
         states.rows() * terms.items / pairs_to_a_byte <= kMostBytes &&
         internal::TryOnCuda(states,
                             [&](auto& context) { return FitsSweeps(context, states.cols()); });
}

// Runs `sweep(context, loss)`, the first of the two, and returns what the second needs.
template <typename Sweep>
internal::SweptLoss SweepOnce(const Tensor& states, const Tensor& table,
                              const internal::LossTerms& terms, const Sweep& sweep) {
  const int64_t rows = internal::RoundUp(states.rows(), kWordBits);
  const int64_t items = internal::RoundUp(table.rows(), kWordBits);
  internal::SweptLoss swept = {.terms = terms,
                               .states = states,
                               .table = internal::AsPanelTensor(table),
                               .row_terms = states.EmptyLike({rows, 2}, DType::kF32)};
  if (LeavesSomeOut(terms)) {
    swept.hidden_by_row = states.EmptyLike({items / kWordBits, rows}, DType::kI64);
    swept.hidden_by_item = states.EmptyLike({rows / kWordBits, items}, DType::kI64);
  }
  internal::DispatchOnCuda(states, [&](auto& context) {
    MarkHidden(context, swept);
    sweep(context, swept);
  });
  // Of the exclusions, the backward pass needs only hidden_by_item.
  swept.hidden_by_row = {};
  swept.terms.excluded_segments.reset();
  swept.terms.excluded_ids = nullptr;
  return swept;
}

// The gradient of the vectors that were scored comes from a second sweep, or else with the tiles.
struct TableGradient {
  void Write(const Tensor& factor, const Gradient::Destination& to) const {
    if (swept) {
      internal::DispatchOnCuda(factor,
                               [&](auto& context) { SweepRows(context, *swept, factor, to); });
    } else {
      Contribute(tiled, factor, to);
    }
  }

  std::optional<internal::SweptLoss> swept;
  Tensor tiled;
};

// `kept` holds the tensors of `terms` that the backward pass reads.
Tensor FullLoss(const Tensor& states, const Tensor& table, const internal::LossTerms& terms,
                std::vector<Tensor> kept) {
  const DType sum_type = SumType(states.dtype());
  const Tensor losses = states.EmptyLike({states.rows(), 1}, sum_type);
  const Tensor states_gradient = GradientBuffer(states, states.shape(), states.dtype());
  TableGradient table_gradient;
  if (SuitsSweeps(states, terms)) {
    table_gradient.swept =
        SweepOnce(states, table, terms, [&](auto& context, const auto& laid_out) {
          SweepTable(context, laid_out, losses, states_gradient);
        });
  } else {
    const internal::ScoreTiles tiles(states, table);
    table_gradient.tiled = GradientBuffer(table, tiles.table().shape(), sum_type);
    DifferentiateByTiles(
        states, tiles, losses, states_gradient, table_gradient.tiled,
        [&](auto& context, const auto& tile) { SoftmaxLoss(context, terms, tile); });
  }

  Tensor loss = SumOfLosses(losses);
  Record(kLossOp, loss, {states, table},
         [states_gradient, table_gradient, kept = std::move(kept)](
             const Tensor& dy, Gradient& dstates, Gradient& dtable) {
           if (dstates) Contribute(states_gradient, dy, dstates.OverwriteOrAdd());
           if (dtable) table_gradient.Write(dy, dtable.OverwriteOrAdd());
         });
  return loss;
}

// Fills `listed`, which may have more places than `given`, as WithoutRepeats says. Returns each
// item's place, or -1.
Tensor ListOnce(std::string_view op, const Candidates& given, int64_t items,
                const Candidates& listed) {
  const int64_t count = given.ids.size();
  RequireIds(op, "candidates.ids", given.ids, {count}, listed.ids.device(), items);
  RequireExactly(op, "candidates.log_q", given.log_q, DType::kF32, {count}, listed.ids.device());
  Tensor index = internal::IndexIds(given.ids, items);
  internal::DispatchIndices(
      index, listed.ids.size(),
      internal::CandidateLister{count, given.ids.data<int32_t>(), given.log_q.data<float>(), items,
                                index.data<int32_t>(), listed.ids.data<int32_t>(),
                                listed.log_q.data<float>()});
  return index;
}

// The candidates as a small table of their own, padded to whole words.
struct Sample {
  // The table's row for each entry of the targets, and then for each candidate.
  Tensor ids;
  Tensor vectors;
  // Its ids are places among the candidates. It points into the three tensors below.
  internal::LossTerms terms;
  Tensor log_q;
  Tensor hits;
  Tensor excluded;
};

Sample Collect(const internal::SampledTargets& targets, const Tensor& target_ids,
               const LinearSoftmaxLossOptions& options) {
  const Tensor& table = targets.table;
  const int64_t count = options.candidates.ids.size();
  const int64_t entries = target_ids.size();
  const int64_t places = std::max(internal::RoundUp(count, kWordBits), kWordBits);
  internal::RequireScatterable(kLossOp, entries + places, table);

  Sample sample = {.ids = table.EmptyLike({entries + places}, DType::kI32),
                   .vectors = table.EmptyLike({places, table.cols()}, targets.states.dtype()),
                   .terms = targets.terms,
                   .log_q = table.EmptyLike({places}, DType::kF32)};
  sample.ids.Rows(0, entries).CopyFrom(target_ids.Reshape({entries}));
  const Tensor ids = sample.ids.Rows(entries, entries + places);
  const Tensor index = ListOnce(kLossOp, options.candidates, table.rows(), {ids, sample.log_q});
  internal::Dispatch(table, [&](auto& context) { Gather(context, table, ids, 1, sample.vectors); });
  sample.hits = internal::PlacesOf(index, target_ids);
  if (options.excluded.defined())
    sample.excluded = internal::PlacesOf(index, options.excluded.values());
  sample.terms.items = places;
  sample.terms.ids = internal::Matrix<const int32_t>(sample.hits);
  sample.terms.excluded_ids = sample.excluded.data<int32_t>();
  sample.terms.log_q = sample.log_q.data<float>();
  return sample;
}

Tensor SampledLoss(const Tensor& states, const Tensor& table, const internal::LossTerms& terms,
                   const Tensor& target_ids, const LinearSoftmaxLossOptions& options) {
  const DType sum_type = SumType(states.dtype());
  const internal::SampledTargets targets = {
      .terms = terms,
      .states = states,
      .table = table,
      .slopes = states.EmptyLike(target_ids.shape(), sum_type),
      .losses = states.EmptyLike({states.rows(), 1}, sum_type)};
  const Sample sample = Collect(targets, target_ids, options);
  internal::Dispatch(states, [&](auto& context) { ScoreTargets(context, targets); });

  const Tensor states_gradient = GradientBuffer(states, states.shape(), states.dtype());
  TableGradient candidates_gradient;
  if (SuitsSweeps(states, sample.terms)) {
    candidates_gradient.swept =
        SweepOnce(states, sample.vectors, sample.terms, [&](auto& context, const auto& laid_out) {
          SweepCandidates(context, laid_out, targets, states_gradient);
        });
  } else {
    candidates_gradient.tiled = GradientBuffer(table, sample.vectors.shape(), sum_type);
    DifferentiateByTiles(states, {states, sample.vectors}, targets.losses, states_gradient,
                         candidates_gradient.tiled, [&](auto& context, const auto& tile) {
                           SampledSoftmaxLoss(context, sample.terms, tile, targets);
                         });
  }

  Tensor loss = SumOfLosses(targets.losses);
  Record(
      kLossOp, loss, {states, table}, [=](const Tensor& dy, Gradient& dstates, Gradient& dtable) {
        const int64_t entries = target_ids.size();
        // What each of sample.ids adds to its row of the table.
        const Tensor rows =
            dtable ? dy.EmptyLike({sample.ids.size(), states.cols()}, states.dtype()) : Tensor();
        internal::Dispatch(dy, [&](auto& context) {
          SpreadSlopes(
              context, targets,
              {dy, states_gradient, dstates ? dstates.OverwriteOrAdd() : Gradient::Destination(),
               dtable ? rows.Rows(0, entries) : Tensor()});
        });
        if (!dtable) return;
        candidates_gradient.Write(dy, {rows.Rows(entries, rows.rows())});
        const internal::ScatterTarget target = {sample.ids, dtable.OverwriteOrAdd()};
        internal::Dispatch(dy, [&](auto& context) { ScatterRows(context, rows, 1, {&target, 1}); });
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

Candidates WithoutRepeats(const Candidates& candidates, int64_t items) {
  constexpr std::string_view kName = "WithoutRepeats";
  const TraceScope trace(kName);
  const Tensor& ids = candidates.ids;
  Candidates listed = {.ids = ids.EmptyLike({ids.size()}, DType::kI32),
                       .log_q = ids.EmptyLike({ids.size()}, DType::kF32)};
  ListOnce(kName, candidates, items, listed);
  return listed;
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
  Require(states.dtype() != DType::kF16, kLossOp,
          "the scores' gradients would underflow in the dtype of ", states);
  const internal::LossTerms terms =
      CheckedTerms(states, table.rows(), targets, row_weights, options);
  if (options.candidates.defined()) return SampledLoss(states, table, terms, targets.ids, options);
  return FullLoss(states, table, terms, {targets.ids, targets.weights, row_weights});
}

}  // namespace reel
