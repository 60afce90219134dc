// The losses in which a row scores a few items of its own, apart from the rivals that all rows
// share.
#include <algorithm>
#include <limits>

#include "reel/core/profile.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/embedding/embedding_kernels.h"
#include "reel/ops/internal/dispatch_indices.h"
#include "reel/ops/internal/scatter.h"
#include "reel/ops/lists/lists.h"
#include "reel/ops/loss/passes.h"
#include "reel/ops/loss/sampled_kernels.h"
#include "reel/ops/reduce/reduce.h"

namespace reel {
namespace internal {
namespace {

// Fills `listed`, which may have more places than `given`, as WithoutRepeats says. Returns each
// item's place, or -1.
Tensor ListOnce(std::string_view op, const Candidates& given, int64_t items,
                const Candidates& listed) {
  const int64_t count = given.ids.size();
  RequireIds(op, "candidates.ids", given.ids, {count}, listed.ids.device(), items);
  RequireExactly(op, "candidates.log_q", given.log_q, DType::kF32, {count}, listed.ids.device());
  RequireConstant(op, "candidates.log_q", given.log_q);
  Tensor index = IndexIds(given.ids, items);
  DispatchIndices(index, listed.ids.size(),
                  CandidateLister{count, given.ids.data<int32_t>(), given.log_q.data<float>(),
                                  items, index.data<int32_t>(), listed.ids.data<int32_t>(),
                                  listed.log_q.data<float>()});
  return index;
}

// The vectors that all rows score, as a table of their own that is padded to whole words.
class Rivals {
 public:
  // Those are the candidates, or without any all items.
  Rivals(const Tensor& states, const Tensor& table, const LossTerms& terms,
         const LinearSoftmaxLossOptions& options)
      : terms_(terms) {
    const Candidates& candidates = options.candidates;
    const int64_t count = candidates.defined() ? candidates.ids.size() : table.rows();
    terms_.items = std::max(RoundUp(count, kWordBits), kWordBits);
    vectors_ = table.EmptyLike({terms_.items, table.cols()}, states.dtype());
    log_q_ = table.EmptyLike({terms_.items}, DType::kF32);
    if (candidates.defined()) {
      ids_ = table.EmptyLike({terms_.items}, DType::kI32);
      index_ = ListOnce(kLossOp, candidates, table.rows(), {ids_, log_q_});
      Dispatch(table, [&](auto& context) { Gather(context, table, ids_, 1, vectors_); });
    } else {
      vectors_.Rows(0, count).CopyFrom(table);
      vectors_.Rows(count, terms_.items).SetZero();
      log_q_.Rows(0, count).SetZero();
      log_q_.Rows(count, terms_.items)
          .CopyFrom(Tensor::Full({terms_.items - count}, std::numeric_limits<double>::infinity(),
                                 DType::kF32, table.device()));
    }
    terms_.log_q = log_q_.data<float>();
    if (options.excluded.defined())
      terms_.excluded_ids = PlacesAmong(options.ExcludedIds()).data<int32_t>();
  }

  // Each row then leaves out its own items, which are counted apart.
  void LeaveOut(const Tensor& ids) { terms_.ids = Matrix<const int32_t>(PlacesAmong(ids)); }
  void LeaveOut(const Jagged& ids) {
    terms_.listed.emplace(ids.segments());
    terms_.listed_ids = PlacesAmong(ids.values()).data<int32_t>();
  }

  // Finishes `own`, and fills the rivals' share of the states' gradient if that is defined.
  void Score(const SampledTargets& own, const Tensor& states_gradient) {
    const Tensor& states = own.states;
    if (SuitsSweeps(StatesShape::Of(states), terms_)) {
      gradient_.swept =
          SweepOnce(PrepareSweeps(vectors_, terms_), states, [&](auto& context, const auto& swept) {
            SweepCandidates(context, swept, own, states_gradient);
          });
      return;
    }
    gradient_.tiled = GradientBuffer(own.table, vectors_.shape(), own.losses.dtype());
    if (SuitsStoring(StatesShape::Of(states), terms_.items)) {
      DifferentiateByStoring(
          states, vectors_, terms_, own.losses, states_gradient, gradient_.tiled,
          [&](auto& context, const auto& stored) { WeighCandidates(context, stored, own); });
      return;
    }
    DifferentiateByTiles(
        states, {states, vectors_}, own.losses, states_gradient, gradient_.tiled,
        [&](auto& context, const auto& tile) { SampledSoftmaxLoss(context, terms_, tile, own); });
  }

  int64_t size() const { return terms_.items; }
  // The table's row for each. Undefined where they are all items.
  const Tensor& ids() const { return ids_; }
  // After Score.
  const TableGradient& gradient() const { return gradient_; }

 private:
  // The result lasts as long as this.
  const Tensor& PlacesAmong(const Tensor& ids) {
    return places_.emplace_back(index_.defined() ? PlacesOf(index_, ids) : ids);
  }

  // Its ids are places among the rivals.
  LossTerms terms_;
  Tensor vectors_;
  Tensor log_q_;
  Tensor ids_;
  Tensor index_;
  std::vector<Tensor> places_;
  TableGradient gradient_;
};

void ScatterInto(Gradient& dtable, const Tensor& ids, const Tensor& rows) {
  const ScatterTarget target = {ids, dtable.OverwriteOrAdd()};
  Dispatch(rows, [&](auto& context) { ScatterRows(context, rows, 1, {&target, 1}); });
}

// Σ_i totals[i] * -log of the share of row i's softmax that its listed items have together, given
// the log of their sum of exponentials, `own`. To the kernels they are one target with that logit.
Tensor LossOfLists(const Tensor& states, const Tensor& table, const Jagged& ids, const Tensor& own,
                   const Tensor& totals, const LinearSoftmaxLossOptions& options) {
  const Device device = states.device();
  const Tensor first = Tensor::Zeros(own.shape(), DType::kI32, device);
  const Tensor whole = Tensor::Full(own.shape(), 1, DType::kF32, device);
  const Tensor row_weights = totals.To(DType::kF32);
  LossTerms terms = TermsOf(StatesShape::Of(states), table.rows(), options);

  Rivals rivals(states, table, terms, options);
  rivals.LeaveOut(ids);

  terms.ids = Matrix<const int32_t>(first);
  terms.weights = Matrix<const float>(whole);
  terms.row_weights = row_weights.data<float>();
  const SampledTargets target = {.terms = terms,
                                 .states = states,
                                 .table = table,
                                 .slopes = own.EmptyLike(),
                                 .losses = own.EmptyLike()};
  const Tensor temperature = Tensor::Full({}, 1 / options.scale, own.dtype(), device);
  Contribute(own, temperature, {target.slopes});
  const Tensor states_gradient = GradientBuffer(states, states.shape(), states.dtype());
  rivals.Score(target, states_gradient);

  Tensor loss = SumOfLosses(target.losses);
  Record(kLossOp, loss, {states, table, own},
         [=, slopes = target.slopes, items = table.rows()](const Tensor& dy, Gradient& dstates,
                                                           Gradient& dtable, Gradient& down) {
           Contribute(states_gradient, dy, dstates);
           if (down) Contribute(slopes, dy * temperature, down.OverwriteOrAdd());
           if (!dtable) return;
           const Tensor rows = dy.EmptyLike({rivals.size(), states.cols()}, dy.dtype());
           rivals.gradient().Write(dy, {rows});
           rivals.ids().defined() ? ScatterInto(dtable, rivals.ids(), rows)
                                  : dtable.Add(rows.Rows(0, items));
         });
  return loss;
}

}  // namespace

Tensor SampledLoss(const Tensor& states, const Tensor& table, const LossTerms& terms,
                   const Tensor& target_ids, const LinearSoftmaxLossOptions& options) {
  const DType sum_type = SumType(states.dtype());
  const SampledTargets targets = {.terms = terms,
                                  .states = states,
                                  .table = table,
                                  .slopes = states.EmptyLike(target_ids.shape(), sum_type),
                                  .losses = states.EmptyLike({states.rows(), 1}, sum_type)};
  Rivals rivals(states, table, terms, options);
  rivals.LeaveOut(target_ids);
  // The table's row for each entry of the targets, and then for each rival.
  const int64_t entries = target_ids.size();
  RequireScatterable(kLossOp, entries + rivals.size(), table);
  const Tensor ids = table.EmptyLike({entries + rivals.size()}, DType::kI32);
  ids.Rows(0, entries).CopyFrom(target_ids.Reshape({entries}));
  ids.Rows(entries, ids.size()).CopyFrom(rivals.ids());

  Dispatch(states, [&](auto& context) { ScoreTargets(context, targets); });
  const Tensor states_gradient = GradientBuffer(states, states.shape(), states.dtype());
  rivals.Score(targets, states_gradient);

  Tensor loss = SumOfLosses(targets.losses);
  // The kernels read `target_ids` through `targets`.
  Record(kLossOp, loss, {states, table},
         [=](const Tensor& dy, Gradient& dstates, Gradient& dtable) {
           const Tensor rows =
               dtable ? dy.EmptyLike({ids.size(), states.cols()}, states.dtype()) : Tensor();
           Dispatch(dy, [&](auto& context) {
             SpreadSlopes(
                 context, targets,
                 {dy, states_gradient, dstates ? dstates.OverwriteOrAdd() : Gradient::Destination(),
                  dtable ? rows.Rows(0, target_ids.size()) : Tensor()});
           });
           if (!dtable) return;
           rivals.gradient().Write(dy, {rows.Rows(entries, rows.rows())});
           ScatterInto(dtable, ids, rows);
         });
  return loss;
}

}  // namespace internal

Candidates WithoutRepeats(const Candidates& candidates, int64_t items) {
  constexpr std::string_view kName = "WithoutRepeats";
  const TraceScope trace(kName);
  const Tensor& ids = candidates.ids;
  Candidates listed = {.ids = ids.EmptyLike({ids.size()}, DType::kI32),
                       .log_q = ids.EmptyLike({ids.size()}, DType::kF32)};
  internal::ListOnce(kName, candidates, items, listed);
  return listed;
}

Tensor ListedSoftmaxLoss(const Tensor& states, const Tensor& table, const ListedItems& listed,
                         const LinearSoftmaxLossOptions& options) {
  constexpr std::string_view kName = "ListedSoftmaxLoss";
  const TraceScope trace(kName);
  const auto& [ids, logits, weights] = listed;
  const int64_t entries = ids.values().size();
  const Device device = states.device();
  internal::RequireScorable(kName, states, table);
  internal::RequireIds(kName, "ids", ids.values(), {entries}, device, table.rows());
  for (const auto& [name, values] : {std::pair("logits", &logits), {"weights", &weights}}) {
    internal::RequireOperand(kName, name, *values, {entries, 1}, states);
    Require(values->dtype() == SumType(states.dtype()), kName, name, " must be ",
            SumType(states.dtype()), ", got ", *values);
  }
  internal::RequireConstant(kName, "weights", weights);
  Require(ids.segments().sequences() == states.rows(), kName, ids.segments().sequences(),
          " lists do not match the rows of ", states);

  // A target's share of the softmax is its share of its list, times that of the list.
  const Tensor own = LogSumExpEach(ids.With(logits));
  const Tensor totals = SumEach(ids.With(weights));
  return Sum(weights * (RepeatEach(own, ids.segments()) - logits)) +
         internal::LossOfLists(states, table, ids, own, totals, options);
}

}  // namespace reel
