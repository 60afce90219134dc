#pragma once

#include "reel/autograd/tape.h"
#include "reel/core/internal/kernel.h"
#include "reel/ops/internal/scatter.h"
#include "reel/ops/position/bucket_kernels.h"

namespace reel::internal {

// The arguments of AddPositions that decide which row of the table each row takes.
struct Positions {
  Segments segments;
  Indices high_inds;
  int64_t table_rows = 0;
  // Only for the forward pass.
  Indices starts;
};

// The position of a sequence's first row, from 0 to `last`.
REEL_HOST_DEVICE inline int64_t StartOf(const int64_t* starts, int64_t sequence, int64_t last) {
  return starts == nullptr ? 0 : static_cast<int64_t>(std::min<uint64_t>(starts[sequence], last));
}

class PositionsView {
 public:
  explicit PositionsView(const Positions& positions)
      : segments_(positions.segments),
        high_inds_(segments_.sequences() > 0 ? positions.high_inds.tensor().data<int64_t>()
                                             : nullptr),
        starts_(positions.starts.tensor().data<int64_t>()),
        last_(positions.table_rows - 1) {}

  REEL_HOST_DEVICE const SegmentsView& segments() const { return segments_; }

  // The last row of the table that a sequence takes.
  REEL_HOST_DEVICE int32_t Highest(int64_t sequence) const {
    const int64_t high = high_inds_ == nullptr ? last_ : high_inds_[sequence];
    return static_cast<int32_t>(std::min<uint64_t>(high, last_));
  }

  // The row of the table that `row` takes, or -1 if it is spare. Having no branch lets the loads
  // of several rows overlap.
  REEL_HOST_DEVICE int32_t operator()(int /*table*/, int64_t row) const {
    const int32_t owner = segments_.Owner(row);
    const int32_t sequence = std::max(owner, 0);
    const auto position =
        static_cast<int32_t>(row - segments_.Begin(sequence) + StartOf(starts_, sequence, last_));
    return std::min(position, Highest(sequence)) | std::min(owner, 0);
  }

 private:
  SegmentsView segments_;
  const int64_t* high_inds_;
  const int64_t* starts_;
  int64_t last_;
};

// Writes which row of each table one row of AddTimestampPositions takes, or -1 if it is spare.
struct TableRowFinder {
  REEL_HOST_DEVICE void operator()(int64_t row) const {
    const int32_t owner = segments.Owner(row);
    position_ids[row] = owner < 0 ? -1 : static_cast<int32_t>(Position(row, owner));
    time_ids[row] = owner < 0 ? -1 : Bucket(row, owner);
  }

  // Reads one of them back.
  REEL_HOST_DEVICE int32_t operator()(int table, int64_t row) const {
    return (table == 0 ? position_ids : time_ids)[row];
  }

  REEL_HOST_DEVICE int64_t Position(int64_t row, int32_t owner) const {
    const RowRange rows = segments.Sequence(owner);
    const int64_t i = row - rows.begin;
    if (options.anchor != TimeAnchor::kLast || i < options.context)
      return std::min(i + StartOf(starts, owner, last_position), last_position);
    const int64_t targets = num_targets == nullptr
                                ? 0
                                : std::min(std::max<int64_t>(num_targets[owner], 0), rows.size());
    const int64_t history = rows.size() - targets * (options.interleave_targets ? 2 : 1);
    return std::min(std::max<int64_t>(history - i, 0) + options.context, last_position);
  }

  REEL_HOST_DEVICE int32_t Bucket(int64_t row, int32_t owner) const {
    const RowRange rows = segments.Sequence(owner);
    int64_t earlier = times[row];
    int64_t later = earlier;
    if (options.anchor == TimeAnchor::kLast) {
      later = options.until_request ? requests[owner] : times[rows.end - 1];
    } else if (options.anchor == TimeAnchor::kRequest) {
      later = row + 1 < rows.end ? times[row + 1] : requests[owner];
    } else if (row > rows.begin) {
      earlier = times[row - 1];
    } else if (starts != nullptr && starts[owner] > 0) {
      earlier = before[owner];
    }
    return BucketOf(earlier, later, options.time);
  }

  TimestampOptions options;
  SegmentsView segments;
  const int64_t* times;
  const int64_t* requests;
  const int64_t* num_targets;
  const int64_t* starts;
  const int64_t* before;
  int64_t last_position;
  int32_t* position_ids;
  int32_t* time_ids;
};

// out = scale * x, in one dtype.
struct ScaledRows {
  Tensor x;
  double scale = 1;
  Tensor out;
};

// Adds to that a row of each table.
void AddTableRows(CpuContext& context, const ScaledRows& rows, const Positions& positions,
                  const Tensor& table);
void AddTableRows(CudaContext& context, const ScaledRows& rows, const Positions& positions,
                  const Tensor& table);
void AddTableRows(CpuContext& context, const ScaledRows& rows, const TableRowFinder& found,
                  const Tensor& position_table, const Tensor& time_table);
void AddTableRows(CudaContext& context, const ScaledRows& rows, const TableRowFinder& found,
                  const Tensor& position_table, const Tensor& time_table);

// Sums `rows.x` by position into `table`, and writes `rows.out` if that is defined.
void SumByPosition(CpuContext& context, const ScaledRows& rows, const Positions& positions,
                   const Gradient::Destination& table);
void SumByPosition(CudaContext& context, const ScaledRows& rows, const Positions& positions,
                   const Gradient::Destination& table);

// Positions that depend on the lengths alone: row i of n has position i, or n - i if `from_end`,
// but at most the last.
struct PositionOrder {
  Segments segments;
  bool from_end = false;
};

// ScatterRows, where the ids of the first target are such positions.
void ScatterByPosition(CpuContext& context, const Tensor& dy, const PositionOrder& order,
                       std::span<const ScatterTarget> targets);
void ScatterByPosition(CudaContext& context, const Tensor& dy, const PositionOrder& order,
                       std::span<const ScatterTarget> targets);

}  // namespace reel::internal
