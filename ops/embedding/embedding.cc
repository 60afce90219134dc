#include "reel/ops/embedding/embedding.h"

#include <limits>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/ops/embedding/embedding_kernels.h"
#include "reel/ops/internal/checks.h"

namespace reel {

Tensor internal::AddLookups(std::string_view op, const LookupSum& sum) {
  const Tensor& table = sum.first.table;
  constexpr int64_t kMostRows = std::numeric_limits<int32_t>::max();
  Require(table.rows() < kMostRows && sum.first.ids.size() < kMostRows, op, "looking up ",
          sum.first.ids, " in ", table, " needs more than 32-bit ids");
  Tensor out = sum.x.defined()
                   ? sum.x.EmptyLike()
                   : table.EmptyLike({sum.first.ids.size(), table.cols()}, table.dtype());
  Dispatch(out, [&](auto& context) { Gather(context, sum, out); });

  Record(op, out, {sum.x, table, sum.second.table},
         [scale = sum.scale, first_ids = sum.first.ids, second_ids = sum.second.ids](
             const Tensor& dy, Gradient& dx, Gradient& dfirst, Gradient& dsecond) {
           dx.Add(dy);
           Dispatch(dy, [&](auto& context) {
             if (dfirst) ScatterAdd(context, dy, scale, {dfirst.Accumulator(), first_ids});
             if (dsecond) ScatterAdd(context, dy, scale, {dsecond.Accumulator(), second_ids});
           });
         });
  return out;
}

Tensor GatherRows(const Tensor& table, const Tensor& ids, double scale) {
  constexpr std::string_view kOp = "GatherRows";
  internal::RequireMatrix(kOp, "table", table);
  internal::RequireIds(kOp, "ids", ids, {ids.size()}, table.device(), table.rows());
  return internal::AddLookups(kOp, {.scale = scale, .first = {table, ids}});
}

Tensor LastRows(const Jagged& x) {
  internal::RequireMatrix("LastRows", "x", x.values());
  const Tensor ids = x.values().EmptyLike({x.segments().sequences()}, DType::kI32);
  const internal::LastRowFinder finder = {internal::SegmentsView(x.segments()),
                                          ids.data<int32_t>()};
  internal::Dispatch(ids, [&](auto& context) { FindLastRows(context, finder); });
  return internal::AddLookups("LastRows", {.first = {x.values(), ids}});
}

Embedding::Embedding(const EmbeddingOptions& options)
    : scale_(options.scale),
      table_(RandomNormal({options.count, options.dim}, options.deviation)) {}

}  // namespace reel
