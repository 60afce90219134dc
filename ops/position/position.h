// Adds to each row of x [rows, dim] a table's row for its position, and another's for its time.
//
// Below, i counts from the start of a row's sequence, and n is that sequence's length. Tables are
// [any, dim], in x's dtype or, beside a 16-bit x, in f32. Spare rows take nothing from them.
#pragma once

#include "reel/autograd/module.h"
#include "reel/core/jagged.h"

namespace reel {

// out[i] = scale * x[i] + table[min(i, high_inds[b])]
//
// `high_inds` names a row of the table for each sequence b. If undefined, that is the last.
Jagged AddPositions(const Jagged& x, const Tensor& table, double scale = 1,
                    const Indices& high_inds = {});

// The same for sequences that go on from an earlier call: sequence b begins at i = starts[b]. It
// has no backward pass, and throws if a tape needs one.
Jagged AddPositionsFrom(const Indices& starts, const Jagged& x, const Tensor& table,
                        double scale = 1);

enum class BucketFunction : uint8_t { kSqrt, kLn };

// Maps a gap in time to one of `buckets + 1` rows, as exact arithmetic would:
//
//   clamp(trunc(scale * function(max(gap + delta, 1e-6) / increment)), 0, buckets)
struct TimeBuckets {
  BucketFunction function = BucketFunction::kSqrt;
  double increment = 60;
  double scale = 1;
  double delta = 0;
  int64_t buckets = 2048;
};

// What a row's gap and position are measured from.
enum class TimeAnchor : uint8_t {
  // The gap is t[n - 1] - t[i], and positions count back from the end of the history. Every row
  // depends on how its sequence ends, which suits scoring candidates but not next-item training.
  kLast,
  // The gap is t[i] - t[i - 1], or 0 at the start. No row changes when events are appended.
  kPrevious,
  // The gap is t[i + 1] - t[i], and for the last row the time until the request.
  kRequest,
};

struct TimestampOptions {
  TimeAnchor anchor = TimeAnchor::kLast;
  TimeBuckets time;
  // The rest is for kLast. How many rows open each sequence and keep their own positions.
  int64_t context = 0;
  // Whether each target takes two rows.
  bool interleave_targets = false;
  // Whether gaps run to the request, which is then no row, and not to the last row.
  bool until_request = false;

  bool reads_requests() const { return anchor == TimeAnchor::kRequest || until_request; }
};

// When the events of a batch happened, in any one unit.
struct EventTimes {
  // i64 [rows].
  Tensor events;
  // For kRequest and until_request, i64 [sequences].
  Tensor requests;
  // For kLast, and optional: how many targets end each sequence. They share one position.
  Indices num_targets;
  // For the other anchors, and optional: sequence b goes on from an earlier call, and begins at
  // i = starts[b].
  Indices starts;
  // With those, for kPrevious, i64 [sequences]: the time of the event before each sequence's first.
  Tensor before;

  EventTimes To(Device device) const;
};

// out[i] = x[i] + position_table[p] + time_table[bucket of the gap]
//
// p is min(i, last), where `last` is position_table's last row. Under kLast it is i if i < context,
// and else min(max(h - i, 0) + context, last), where h is n less the rows of the targets.
Jagged AddTimestampPositions(const Jagged& x, const EventTimes& times, const Tensor& position_table,
                             const Tensor& time_table, const TimestampOptions& options = {});

struct PositionEmbeddingOptions {
  int64_t dim = 0;
  // The rows of the table. Later positions share the last.
  int64_t positions = 0;
  // Multiplies x.
  double scale = 1;
  // Of the table's normal initial values.
  double deviation = 0.02;
};

class PositionEmbedding : public Module {
 public:
  explicit PositionEmbedding(const PositionEmbeddingOptions& options);

  Jagged operator()(const Jagged& x, const Indices& high_inds = {}) const {
    return AddPositions(x, positions_, scale_, high_inds);
  }
  Jagged From(const Indices& starts, const Jagged& x) const {
    return AddPositionsFrom(starts, x, positions_, scale_);
  }

 private:
  void Declare(Members& members) override { members.Add("positions", positions_); }

  double scale_;
  Tensor positions_;
};

struct TimestampPositionEmbeddingOptions {
  int64_t dim = 0;
  int64_t positions = 0;
  // As in TimestampOptions.
  TimeAnchor anchor = TimeAnchor::kLast;
  TimeBuckets time;
  int64_t context = 0;
  bool interleave_targets = false;
  // Of both tables' normal initial values.
  double deviation = 0.02;
  bool until_request = false;
};

class TimestampPositionEmbedding : public Module {
 public:
  explicit TimestampPositionEmbedding(const TimestampPositionEmbeddingOptions& options);

  Jagged operator()(const Jagged& x, const EventTimes& times) const {
    return AddTimestampPositions(x, times, positions_, times_, options_);
  }

 private:
  void Declare(Members& members) override;

  TimestampOptions options_;
  Tensor positions_;
  Tensor times_;
};

}  // namespace reel
