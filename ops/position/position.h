#pragma once

#include "reel/autograd/module.h"
#include "reel/core/jagged.h"

namespace reel {

enum class BucketFunction : uint8_t { kSqrt, kLn };

// Maps a gap in time to one of `buckets + 1` rows, computing in f64:
//
//   clamp(trunc(scale * function(max(gap + delta, 1e-6) / increment)), 0, buckets)
struct TimeBuckets {
  BucketFunction function = BucketFunction::kSqrt;
  double increment = 60;
  double scale = 1;
  double delta = 0;
  int64_t buckets = 2048;
};

// out[i] = x[i] + table[min(i, table.rows - 1)], where i counts from the start of its sequence.
Jagged AddPositions(const Jagged& x, const Tensor& table);

// AddPositions, plus time_table[bucket of the gap since the previous event]. The gap of a
// sequence's first event is 0, so no row changes when events are appended. `times` is i64 [rows].
Jagged AddTimestampPositions(const Jagged& x, const Tensor& times, const Tensor& position_table,
                             const Tensor& time_table, const TimeBuckets& buckets = {});

struct PositionEmbeddingOptions {
  int64_t dim = 0;
  // Later positions share the last row.
  int64_t positions = 0;
};

class PositionEmbedding : public Module {
 public:
  explicit PositionEmbedding(const PositionEmbeddingOptions& options);

  Jagged operator()(const Jagged& x) const { return AddPositions(x, positions_); }

 private:
  void Declare(Members& members) override { members.Add("positions", positions_); }

  Tensor positions_;
};

struct TimestampPositionEmbeddingOptions {
  int64_t dim = 0;
  int64_t positions = 0;
  TimeBuckets time;
};

class TimestampPositionEmbedding : public Module {
 public:
  explicit TimestampPositionEmbedding(const TimestampPositionEmbeddingOptions& options);

  Jagged operator()(const Jagged& x, const Tensor& times) const {
    return AddTimestampPositions(x, times, positions_, times_, buckets_);
  }

 private:
  void Declare(Members& members) override;

  TimeBuckets buckets_;
  Tensor positions_;
  Tensor times_;
};

}  // namespace reel
