#include "reel/ops/lists/lists.h"

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/internal/handles.h"
#include "reel/core/profile.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/dispatch_indices.h"
#include "reel/ops/internal/scatter.h"
#include "reel/ops/internal/score_tiles.h"
#include "reel/ops/lists/lists_kernels.h"

namespace reel {
namespace {

internal::RowLists ListsOf(const Segments& segments, double power = 0) {
  return {.segments = SegmentsView(segments), .power = power};
}

internal::RowLists ListsOf(const Jagged& ids) {
  return {.segments = SegmentsView(ids.segments()), .ids = ids.values().data<int32_t>()};
}

void RequireListForEachRow(std::string_view op, const Segments& segments, const Tensor& rows) {
  Require(segments.sequences() == rows.rows() && segments.device() == rows.device(), op,
          segments.sequences(), " sequences on ", segments.device(), " do not match the rows of ",
          rows);
}

// A list for each row of `ids`. They are made on its device, so that a graph can hold that.
Segments ListForEachRow(const Tensor& ids) {
  const Tensor offsets = ids.EmptyLike({ids.rows() + 1}, DType::kI64);
  const Tensor owners = ids.EmptyLike({ids.size()}, DType::kI32);
  internal::DispatchIndices(ids, ids.size() + 1,
                            internal::EvenLister{ids.cols(), ids.size(), offsets.data<int64_t>(),
                                                 owners.data<int32_t>()});
  return internal::Handles::SegmentsOver(offsets, owners);
}

}  // namespace

Tensor SumEach(const Jagged& x, double power) {
  constexpr std::string_view kOp = "SumEach";
  const TraceScope trace(kOp);
  const Tensor& values = x.values();
  internal::RequireMatrix(kOp, "x", values);
  Tensor sums = values.EmptyLike({x.segments().sequences(), values.cols()}, values.dtype());
  internal::Dispatch(sums, [&](auto& context) {
    SumLists(context, ListsOf(x.segments(), power), values, {}, {sums});
  });
  Record(kOp, sums, {values}, [segments = x.segments(), power](const Tensor& dy, Gradient& dx) {
    internal::Dispatch(dy, [&](auto& context) {
      FillLists(context, ListsOf(segments, power), dy, dx.Overwrite());
    });
  });
  return sums;
}

Tensor RepeatEach(const Tensor& rows, const Segments& segments) {
  constexpr std::string_view kOp = "RepeatEach";
  const TraceScope trace(kOp);
  internal::RequireMatrix(kOp, "rows", rows);
  RequireListForEachRow(kOp, segments, rows);
  Tensor out = rows.EmptyLike({segments.rows(), rows.cols()}, rows.dtype());
  internal::Dispatch(out, [&](auto& context) { FillLists(context, ListsOf(segments), rows, out); });
  Record(kOp, out, {rows}, [segments](const Tensor& dy, Gradient& drows) {
    internal::Dispatch(dy, [&](auto& context) {
      SumLists(context, ListsOf(segments), dy, {}, drows.OverwriteOrAdd());
    });
  });
  return out;
}

Tensor GatherSums(const Tensor& table, const Tensor& ids, const Tensor& weights) {
  constexpr std::string_view kOp = "GatherSums";
  const TraceScope trace(kOp);
  internal::RequireMatrix(kOp, "table", table);
  Require(ids.rank() == 2 && ids.cols() > 0, kOp, "ids must be [rows, count], got ", ids);
  const Tensor narrow = internal::NarrowIds(kOp, ids);
  internal::RequireIds(kOp, "ids", narrow, ids.shape(), table.device(), table.rows());
  internal::RequireScatterable(kOp, ids.size(), table);
  internal::RequireFloats(kOp, "weights", weights);
  internal::RequireConstant(kOp, "weights", weights);
  const Tensor factors = weights.To(SumType(table.dtype())).Contiguous();
  internal::RequireExactly(kOp, "weights", factors, factors.dtype(), ids.shape(), table.device());

  const Jagged lists(narrow.Reshape({ids.size()}), ListForEachRow(narrow));
  Tensor sums = table.EmptyLike({ids.rows(), table.cols()}, table.dtype());
  internal::Dispatch(
      sums, [&](auto& context) { SumLists(context, ListsOf(lists), table, factors, {sums}); });
  Record(kOp, sums, {table}, [lists, factors](const Tensor& dy, Gradient& dtable) {
    internal::Dispatch(dy, [&](auto& context) {
      ScatterLists(context, lists, dy, factors, dtable.OverwriteOrAdd());
    });
  });
  return sums;
}

Tensor LogSumExpEach(const Jagged& x) {
  constexpr std::string_view kOp = "LogSumExpEach";
  const TraceScope trace(kOp);
  const Tensor& values = x.values();
  internal::RequireFloats(kOp, "x", values);
  const Tensor dense = values.Contiguous();
  internal::RequireExactly(kOp, "x", dense, SumType(values.dtype()), {values.rows(), 1},
                           values.device());
  Tensor out = values.EmptyLike({x.segments().sequences(), 1}, values.dtype());
  internal::Dispatch(out, [&](auto& context) { LogSumExpOfLists(context, x.With(dense), out); });
  Record(kOp, out, {values}, [x, out](const Tensor& dy, Gradient& dx) {
    // No live row is above its sequence's result, and Abs keeps the spare ones from overflowing.
    const Tensor shares = Exp(-Abs(x.values() - RepeatEach(out, x.segments())));
    dx.Add(shares * RepeatEach(dy, x.segments()));
  });
  return out;
}

Tensor ScoreEach(const Tensor& states, const Tensor& table, const Jagged& ids) {
  constexpr std::string_view kOp = "ScoreEach";
  const TraceScope trace(kOp);
  const int64_t entries = ids.values().size();
  internal::RequireScorable(kOp, states, table);
  internal::RequireIds(kOp, "ids", ids.values(), {entries}, states.device(), table.rows());
  internal::RequireScatterable(kOp, entries, table);
  RequireListForEachRow(kOp, ids.segments(), states);
  Tensor scores = states.EmptyLike({entries, 1}, SumType(states.dtype()));
  internal::Dispatch(
      scores, [&](auto& context) { ScoreLists(context, ListsOf(ids), states, table, scores); });
  Record(kOp, scores, {states, table}, [=](const Tensor& dy, Gradient& dstates, Gradient& dtable) {
    const Tensor slopes = dy.Contiguous();
    internal::Dispatch(dy, [&](auto& context) {
      if (dstates) SumLists(context, ListsOf(ids), table, slopes, dstates.OverwriteOrAdd());
      if (dtable) ScatterLists(context, ids, states, slopes, dtable.OverwriteOrAdd());
    });
  });
  return scores;
}

Tensor ScoreEach(const Tensor& states, const Tensor& table, const Tensor& ids) {
  Require(ids.rank() == 2 && ids.cols() > 0, "ScoreEach", "ids must be [rows, count], got ", ids);
  const Tensor narrow = internal::NarrowIds("ScoreEach", ids);
  return ScoreEach(states, table, Jagged(narrow.Reshape({ids.size()}), ListForEachRow(narrow)))
      .Reshape(ids.shape());
}

}  // namespace reel
