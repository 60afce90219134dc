#pragma once

#include <algorithm>

#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/attention/cached_attention.h"

namespace reel::internal {

// A cache's keys and values as [slots * capacity, 2 * dim].
inline Tensor MatrixOf(const AttentionCache& cache) {
  const Shape& shape = cache.values.shape();
  return cache.values.Reshape({shape[0] * shape[1], shape[2]});
}

// Which rows of that matrix belong to a row of the batch.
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
    if (slot < 0 || slot >= count_ || start < 0 ||
        start > capacity_ - (writes_ ? present.size() : 0))
      return {};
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

// The relative bias of one query, for keys that lie in consecutive rows. By default there is none.
template <typename T>
struct QueryBias {
  REEL_HOST_DEVICE int64_t TimeOf(int64_t key) const {
    return by_time != nullptr ? key_times[key] : 0;
  }

  // `score` is q · k. The key's time is an argument so that a GPU can load it with the key.
  REEL_HOST_DEVICE T AddTo(T score, int64_t key, int64_t key_time) const {
    if (by_distance == nullptr) return score;
    return score + factor * (by_distance[std::min(row - key, farthest)] +
                             (by_time != nullptr ? by_time[GapBucket(time, key_time)] : 0));
  }
  REEL_HOST_DEVICE T AddTo(T score, int64_t key) const { return AddTo(score, key, TimeOf(key)); }

  const T* by_distance = nullptr;
  const T* by_time = nullptr;
  int64_t farthest = 0;
  T factor = 1;
  // The query's, with its row counted as the keys' are.
  int64_t row = 0;
  int64_t time = 0;
  const int64_t* key_times = nullptr;
};

// The bias of a call. It reads the caller's tensors where they are, because laying them out as
// BiasTensors would add three launches to every step.
template <typename T>
class CachedBias {
 public:
  CachedBias(const Attention& attention, const AttentionCache& cache, const AttentionBias& bias)
      : tables_{.by_distance = bias.by_distance.data<T>(),
                .by_time = bias.by_time.data<T>(),
                .farthest = bias.by_distance.defined() ? bias.by_distance.size() - 1 : 0,
                .factor = static_cast<T>(BiasFactor(attention.kind, attention.scale))},
        sight_(attention.sight()) {
    if (!bias.by_time.defined()) return;
    times_ = bias.times.data<int64_t>();
    requests_ = bias.requests.data<int64_t>();
    cached_times_ = cache.times.data<int64_t>();
  }

  // For the keys of a row's `past`, and for those of its `present`.
  struct Parts {
    QueryBias<T> past;
    QueryBias<T> present;
  };

  REEL_HOST_DEVICE Parts Of(int64_t row, const CachedRows::Places& places) const {
    const int64_t time = QueryTime(row);
    return {At(places.past.end + places.present.size() - 1, time, cached_times_),
            At(row, time, times_)};
  }

  // Copies the time of a row of the batch to row `target` of the cache, if that keeps times.
  REEL_HOST_DEVICE void KeepTime(int64_t row, int64_t target) const {
    if (cached_times_ != nullptr) cached_times_[target] = times_[row];
  }

 private:
  REEL_HOST_DEVICE int64_t QueryTime(int64_t row) const {
    if (times_ == nullptr) return 0;
    return requests_ != nullptr ? NextTime(sight_, times_, requests_, row) : times_[row];
  }

  REEL_HOST_DEVICE QueryBias<T> At(int64_t row, int64_t time, const int64_t* key_times) const {
    QueryBias<T> bias = tables_;
    bias.row = row;
    bias.time = time;
    bias.key_times = key_times;
    return bias;
  }

  QueryBias<T> tables_;
  Sight sight_;
  const int64_t* times_ = nullptr;
  const int64_t* requests_ = nullptr;
  int64_t* cached_times_ = nullptr;
};

void AttendWithCache(CpuContext& context, const Attention& attention, const AttentionCache& cache,
                     const AttentionBias& bias);
void AttendWithCache(CudaContext& context, const Attention& attention, const AttentionCache& cache,
                     const AttentionBias& bias);

// Only adds the keys and values of the rows to the cache, with their times if it keeps those.
void FillCache(CpuContext& context, const Attention& attention, const AttentionCache& cache,
               const AttentionBias& bias);
void FillCache(CudaContext& context, const Attention& attention, const AttentionCache& cache,
               const AttentionBias& bias);

}  // namespace reel::internal
