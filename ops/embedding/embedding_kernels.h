#pragma once

#include "reel/core/internal/kernel.h"

namespace reel::internal {

// out[i] = scale * table[ids[i]], or zeros if the table has no such row.
void Gather(CpuContext& context, const Tensor& table, const Tensor& ids, double scale,
            const Tensor& out);
void Gather(CudaContext& context, const Tensor& table, const Tensor& ids, double scale,
            const Tensor& out);

// For each id in [0, count), its first place among the i32 `ids`, or -1.
Tensor IndexIds(const Tensor& ids, int64_t count);
Tensor IndexIds(CpuContext& context, const Tensor& ids, int64_t count);
Tensor IndexIds(CudaContext& context, const Tensor& ids, int64_t count);

// Replaces an id by what such an index says of it, or by -1 if it lies outside.
struct PlaceFinder {
  REEL_HOST_DEVICE void operator()(int64_t i) const {
    places[i] = ids[i] >= 0 && ids[i] < count ? index[ids[i]] : -1;
  }

  const int32_t* index;
  int64_t count;
  const int32_t* ids;
  int32_t* places;
};

Tensor PlacesOf(const Tensor& index, const Tensor& ids);

struct IdNarrower {
  static constexpr int64_t kTooLarge = std::numeric_limits<int32_t>::max();

  REEL_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t id = wide[i] < 0 ? -1 : wide[i];
    narrow[i] = static_cast<int32_t>(id < kTooLarge ? id : kTooLarge);
  }

  const int64_t* wide;
  int32_t* narrow;
};

// Copies one element of 32 bits.
struct RowCopier {
  REEL_HOST_DEVICE void operator()(int64_t i) const {
    const int32_t id = ids[i / cols];
    to[i] = id >= 0 && id < rows ? from[id * cols + i % cols] : filler;
  }

  const int32_t* from;
  int64_t rows;
  int64_t cols;
  const int32_t* ids;
  int32_t filler;
  int32_t* to;
};

// Writes the index of one sequence's last row.
struct LastRowFinder {
  REEL_HOST_DEVICE void operator()(int64_t sequence) const {
    const RowRange rows = segments.Sequence(sequence);
    ids[sequence] = rows.size() > 0 ? static_cast<int32_t>(rows.end - 1) : -1;
  }

  SegmentsView segments;
  int32_t* ids;
};

void PutRows(CpuContext& context, const Tensor& rows, const Tensor& ids, const Tensor& table);
void PutRows(CudaContext& context, const Tensor& rows, const Tensor& ids, const Tensor& table);

}  // namespace reel::internal
