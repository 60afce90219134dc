#include "reel/ops/embedding/embedding.h"

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/embedding/embedding_kernels.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/dispatch_indices.h"
#include "reel/ops/internal/scatter.h"

namespace reel {
namespace {

Tensor IdsInto(std::string_view op, const Tensor& table, const Tensor& given) {
  Tensor ids = internal::NarrowIds(op, given);
  internal::RequireIds(op, "ids", ids, {ids.size()}, table.device(), table.rows());
  return ids;
}

Tensor LookUp(std::string_view op, const Tensor& table, const Tensor& ids, double scale,
              DType dtype) {
  internal::RequireScatterable(op, ids.size(), table);
  Tensor out = table.EmptyLike({ids.size(), table.cols()}, dtype);
  internal::Dispatch(out, [&](auto& context) { Gather(context, table, ids, scale, out); });
  Record(op, out, {table}, [ids, scale](const Tensor& dy, Gradient& dtable) {
    const internal::ScatterTarget target = {ids, dtable.OverwriteOrAdd()};
    internal::Dispatch(dy, [&](auto& context) { ScatterRows(context, dy, scale, {&target, 1}); });
  });
  return out;
}

}  // namespace

Tensor internal::IndexIds(const Tensor& ids, int64_t count) {
  return Dispatch(ids, [&](auto& context) { return IndexIds(context, ids, count); });
}

Tensor internal::PlacesOf(const Tensor& index, const Tensor& ids) {
  Tensor places = ids.EmptyLike();
  DispatchIndices(ids, ids.size(),
                  PlaceFinder{index.data<int32_t>(), index.size(), ids.data<int32_t>(),
                              places.data<int32_t>()});
  return places;
}

Tensor GatherRows(const Tensor& table, const Tensor& ids, double scale) {
  constexpr std::string_view kOp = "GatherRows";
  const TraceScope trace(kOp);
  internal::RequireMatrix(kOp, "table", table);
  return LookUp(kOp, table, IdsInto(kOp, table, ids), scale, internal::ActivationType(table));
}

Tensor CopyRows(const Tensor& table, const Tensor& ids) {
  constexpr std::string_view kOp = "CopyRows";
  const TraceScope trace(kOp);
  const DType dtype = table.dtype() == DType::kI32 ? DType::kI32 : DType::kF32;
  internal::RequireExactly(kOp, "table", table, dtype, {table.rows(), table.cols()},
                           table.device());
  internal::RequireConstant(kOp, "table", table);
  const Tensor places = IdsInto(kOp, table, ids);
  Tensor out = table.EmptyLike({ids.size(), table.cols()}, dtype);
  internal::DispatchIndices(out, out.size(),
                            internal::RowCopier{.from = static_cast<const int32_t*>(table.raw()),
                                                .rows = table.rows(),
                                                .cols = table.cols(),
                                                .ids = places.data<int32_t>(),
                                                .filler = dtype == DType::kI32 ? -1 : 0,
                                                .to = static_cast<int32_t*>(out.raw())});
  return out;
}

Tensor MoveRows(const Tensor& x, const Tensor& from, const Tensor& to) {
  constexpr std::string_view kOp = "MoveRows";
  const TraceScope trace(kOp);
  internal::RequireMatrix(kOp, "x", x);
  internal::RequireIds(kOp, "from", from, {from.size()}, x.device(), x.rows());
  internal::RequireIds(kOp, "to", to, {x.rows()}, x.device(), from.size());
  Tensor out = x.EmptyLike({from.size(), x.cols()}, x.dtype());
  internal::Dispatch(out, [&](auto& context) { Gather(context, x, from, 1, out); });
  Record(kOp, out, {x}, [to](const Tensor& dy, Gradient& dx) {
    internal::Dispatch(dy, [&](auto& context) { Gather(context, dy, to, 1, dx.Overwrite()); });
  });
  return out;
}

Tensor ScatterAdd(const Tensor& rows, const Tensor& ids, int64_t count) {
  constexpr std::string_view kOp = "ScatterAdd";
  const TraceScope trace(kOp);
  internal::RequireMatrix(kOp, "rows", rows);
  Require(count > 0 && ids.shape() == Shape{rows.rows()}, kOp, "cannot add ", rows, " into ", count,
          " rows by ", ids);
  Tensor sums = rows.EmptyLike({count, rows.cols()}, rows.dtype());
  internal::RequireScatterable(kOp, ids.size(), sums);
  const internal::ScatterTarget target = {IdsInto(kOp, sums, ids), {sums}};
  internal::Dispatch(sums, [&](auto& context) { ScatterRows(context, rows, 1, {&target, 1}); });
  Record(kOp, sums, {rows}, [ids = target.ids](const Tensor& dy, Gradient& drows) {
    internal::Dispatch(dy, [&](auto& context) { Gather(context, dy, ids, 1, drows.Overwrite()); });
  });
  return sums;
}

void SetRows(const Tensor& table, const Tensor& ids, const Tensor& rows) {
  constexpr std::string_view kOp = "SetRows";
  const TraceScope trace(kOp);
  internal::RequireMatrix(kOp, "table", table);
  internal::RequireOperand(kOp, "rows", rows, {ids.size(), table.cols()}, table);
  const Tensor places = IdsInto(kOp, table, ids);
  table.MarkChanged(rows);
  internal::Dispatch(table, [&](auto& context) { PutRows(context, rows, places, table); });
}

Tensor LastRows(const Jagged& x) {
  const TraceScope trace("LastRows");
  internal::RequireMatrix("LastRows", "x", x.values());
  const Tensor ids = x.values().EmptyLike({x.segments().sequences()}, DType::kI32);
  const internal::LastRowFinder finder = {SegmentsView(x.segments()), ids.data<int32_t>()};
  internal::DispatchIndices(ids, ids.size(), finder);
  return LookUp("LastRows", x.values(), ids, 1, x.values().dtype());
}

Embedding::Embedding(const EmbeddingOptions& options)
    : scale_(options.scale),
      table_(RandomNormal({options.count, options.dim}, options.deviation)) {}

}  // namespace reel
