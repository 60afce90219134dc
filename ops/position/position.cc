#include "reel/ops/position/position.h"

#include <cmath>

#include "reel/core/internal/dispatch.h"
#include "reel/ops/embedding/embedding_kernels.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/position/position_kernels.h"

namespace reel {
namespace {

constexpr double kInitialDeviation = 0.02;

internal::Lookup LookupFor(std::string_view op, std::string_view name, const Tensor& x,
                           const Tensor& table, int64_t rows) {
  internal::RequireMatrix(op, "x", x);
  internal::RequireOperand(op, name, table, {rows, x.cols()}, x);
  Require(rows > 0, op, name, " has no rows");
  return {table, x.EmptyLike({x.rows()}, DType::kI32)};
}

Jagged AddRows(std::string_view op, const Jagged& x, const internal::Lookup& by_position,
               const internal::Lookup& by_time = {}, const Tensor& times = {},
               const TimeBuckets& buckets = {}) {
  const internal::TableRowFinder finder = {.segments = internal::SegmentsView(x.segments()),
                                           .last_position = by_position.table.rows() - 1,
                                           .position_ids = by_position.ids.data<int32_t>(),
                                           .times = times.data<int64_t>(),
                                           .buckets = buckets,
                                           .time_ids = by_time.ids.data<int32_t>()};
  internal::Dispatch(x.values(),
                     [&](auto& context) { FindTableRows(context, x.values().rows(), finder); });
  return x.With(
      internal::AddLookups(op, {.x = x.values(), .first = by_position, .second = by_time}));
}

}  // namespace

Jagged AddPositions(const Jagged& x, const Tensor& table) {
  constexpr std::string_view kOp = "AddPositions";
  return AddRows(kOp, x, LookupFor(kOp, "table", x.values(), table, table.rows()));
}

Jagged AddTimestampPositions(const Jagged& x, const Tensor& times, const Tensor& position_table,
                             const Tensor& time_table, const TimeBuckets& buckets) {
  constexpr std::string_view kOp = "AddTimestampPositions";
  Require(buckets.increment > 0 && buckets.scale > 0 && buckets.buckets >= 0 &&
              std::isfinite(buckets.increment + buckets.scale + buckets.delta),
          kOp, "cannot bucket with increment ", buckets.increment, ", scale ", buckets.scale,
          ", delta ", buckets.delta, " and ", buckets.buckets, " buckets");
  const Tensor& values = x.values();
  const auto by_position =
      LookupFor(kOp, "position_table", values, position_table, position_table.rows());
  const auto by_time = LookupFor(kOp, "time_table", values, time_table, buckets.buckets + 1);
  internal::RequireExactly(kOp, "times", times, DType::kI64, {values.rows()}, values.device());
  return AddRows(kOp, x, by_position, by_time, times, buckets);
}

PositionEmbedding::PositionEmbedding(const PositionEmbeddingOptions& options)
    : positions_(RandomNormal({options.positions, options.dim}, kInitialDeviation)) {}

TimestampPositionEmbedding::TimestampPositionEmbedding(
    const TimestampPositionEmbeddingOptions& options)
    : buckets_(options.time),
      positions_(RandomNormal({options.positions, options.dim}, kInitialDeviation)),
      times_(RandomNormal({options.time.buckets + 1, options.dim}, kInitialDeviation)) {}

void TimestampPositionEmbedding::Declare(Members& members) {
  members.Add("positions", positions_);
  members.Add("times", times_);
}

}  // namespace reel
