#pragma once

#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/attention/cached_attention.h"

namespace reel::internal {

// Which rows of a cache, seen as [slots * capacity, 2 * dim], belong to a row of the batch.
class CachedRows {
 public:
  CachedRows(const Segments& segments, const AttentionCache& cache)
      : segments_(segments),
        slots_(cache.slots.tensor().data<int64_t>()),
        starts_(cache.starts.tensor().data<int64_t>()),
        count_(cache.values.rows()),
        capacity_(cache.values.shape()[1]),
        writes_(!cache.provisional) {}

  struct Places {
    // What the row attends to: these of the cache, and then these of the batch.
    RowRange past = {0, 0};
    RowRange present = {0, 0};
    // Where its own key and value go. Negative for nowhere.
    int64_t target = -1;
  };

  // Within bounds, whatever the indices hold.
  REEL_HOST_DEVICE Places Of(int64_t row) const {
    const int32_t owner = segments_.Owner(row);
    if (owner < 0) return {};
    const int64_t slot = slots_[owner];
    const int64_t start = starts_[owner];
    const RowRange present = {segments_.Begin(owner), row + 1};
    if (slot < 0 || slot >= count_ || start < 0 || start > capacity_ - present.size()) return {};
    const RowRange past = {slot * capacity_, slot * capacity_ + start};
    return {past, present, writes_ ? past.end + present.size() - 1 : -1};
  }

 private:
  SegmentsView segments_;
  const int64_t* slots_;
  const int64_t* starts_;
  int64_t count_;
  int64_t capacity_;
  bool writes_;
};

// `cache` is the matrix that `rows` speaks of.
void AttendWithCache(CpuContext& context, const Attention& attention, const CachedRows& rows,
                     const Tensor& cache);
void AttendWithCache(CudaContext& context, const Attention& attention, const CachedRows& rows,
                     const Tensor& cache);

}  // namespace reel::internal
