// Attention's relative bias, as kernels read it. A pair of rows falls into one bin for its
// distance, and into another for its gap in time.
#pragma once

#include <algorithm>
#include <bit>

#include "reel/core/internal/kernel.h"
#include "reel/ops/attention/attention.h"
#include "reel/ops/attention/sight.h"

namespace reel::internal {

struct BiasTensors {
  bool defined() const { return bins.defined(); }

  // by_distance, and then by_time if there is one.
  Tensor bins;
  int64_t distances = 0;
  // i64 [rows] each, or undefined.
  Tensor query_times;
  Tensor key_times;
  // i64 [rows], if there are targets: the row from which a query measures its distances.
  Tensor query_places;
  // i32 [rows], if they are scattered instead: their TargetRows::places.
  Tensor history_before;
  // What turns a bias into a term of q · k. It undoes the scale of softmax's scores.
  double factor = 1;
};

// The `factor` for attention of this kind and scale.
inline double BiasFactor(AttentionKind kind, double scale) {
  return kind == AttentionKind::kSoftmax ? 1 / scale : 1;
}

REEL_HOST_DEVICE inline int GapBucket(int64_t a, int64_t b) {
  const uint64_t difference = static_cast<uint64_t>(a) - static_cast<uint64_t>(b);
  const uint64_t gap = a < b ? -difference : difference;
#ifdef __CUDA_ARCH__
  // A float's exponent and first digit are the bucket, from a gap of 2 on.
  constexpr int kOfOne = 2 * 127;
  const int leading = __float_as_int(__ull2float_rz(gap)) >> 22;
  return std::max(leading - kOfOne, std::min(leading, 1));
#else
  if (gap < 2) return static_cast<int>(gap);
  const int top_bit = 63 - std::countl_zero(gap);
  return 2 * top_bit + static_cast<int>(gap >> (top_bit - 1) & 1);
#endif
}

template <typename T>
class BiasView {
 public:
  explicit BiasView(const BiasTensors& bias)
      : bins_(bias.bins.data<T>()),
        count_(bias.defined() ? static_cast<int>(bias.bins.size()) : 0),
        distances_(static_cast<int>(bias.distances)),
        query_times_(bias.query_times.data<int64_t>()),
        key_times_(bias.key_times.data<int64_t>()),
        query_places_(bias.query_places.data<int64_t>()),
        history_before_(bias.history_before.data<int32_t>()),
        factor_(static_cast<T>(bias.factor)) {}

  REEL_HOST_DEVICE bool defined() const { return count_ > 0; }
  REEL_HOST_DEVICE bool has_times() const { return count_ > distances_; }
  // Whether distances pass over scattered targets.
  REEL_HOST_DEVICE bool skips_rows() const { return history_before_ != nullptr; }
  REEL_HOST_DEVICE int bins() const { return count_; }
  REEL_HOST_DEVICE T factor() const { return factor_; }

  REEL_HOST_DEVICE int farthest() const { return distances_ - 1; }
  REEL_HOST_DEVICE T operator[](int bin) const { return bins_[bin]; }

  // These take any rows of the batch.
  REEL_HOST_DEVICE int64_t PlaceOf(int64_t query) const {
    return query_places_ != nullptr ? query_places_[query] : query;
  }
  REEL_HOST_DEVICE int HistoryBefore(int64_t row) const { return history_before_[row]; }
  REEL_HOST_DEVICE int64_t TimeOf(Role role, int64_t row) const {
    return (role == kQuery ? query_times_ : key_times_)[row];
  }
  REEL_HOST_DEVICE int GapBin(int64_t time, int64_t other_time) const {
    return distances_ + GapBucket(time, other_time);
  }
  REEL_HOST_DEVICE int DistanceBin(int64_t query, int64_t key) const {
    const int64_t distance =
        skips_rows() ? HistoryBefore(query) - HistoryBefore(key) : PlaceOf(query) - key;
    return static_cast<int>(std::clamp<int64_t>(distance, 0, farthest()));
  }
  REEL_HOST_DEVICE int TimeBin(int64_t query, int64_t key) const {
    return GapBin(TimeOf(kQuery, query), TimeOf(kKey, key));
  }
  // What the pair adds to q · k.
  REEL_HOST_DEVICE T Term(int64_t query, int64_t key) const {
    if (!defined()) return 0;
    return factor_ *
           (bins_[DistanceBin(query, key)] + (has_times() ? bins_[TimeBin(query, key)] : 0));
  }

 private:
  const T* bins_;
  int count_;
  int distances_;
  const int64_t* query_times_;
  const int64_t* key_times_;
  const int64_t* query_places_;
  const int32_t* history_before_;
  T factor_;
};

// The time of the history's next row, or else that of the sequence's request. A spare row gets 0.
REEL_HOST_DEVICE inline int64_t NextTime(const Sight& sight, const int64_t* times,
                                         const int64_t* requests, int64_t row) {
  const int32_t owner = sight.segments().Owner(row);
  if (owner < 0) return 0;
  return row + 1 < sight.FirstTarget(row) ? times[row + 1] : requests[owner];
}

// Says where and when each query is, for the bias. Either result may be left out.
struct QueryPlacer {
  REEL_HOST_DEVICE void operator()(int64_t row) const {
    if (places != nullptr) places[row] = std::min(row, sight.FirstTarget(row));
    if (query_times != nullptr) query_times[row] = NextTime(sight, times, requests, row);
  }

  Sight sight;
  int64_t* places = nullptr;
  const int64_t* times = nullptr;
  const int64_t* requests = nullptr;
  int64_t* query_times = nullptr;
};

}  // namespace reel::internal
