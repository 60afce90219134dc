#include <algorithm>
#include <array>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/attention/cached_kernels.h"

namespace reel::internal {
namespace {

// One head of one row, which meets its keys a tile at a time.
template <typename T>
class Query {
 public:
  Query(const Attention& attention, const T* query, T* sum)
      : softmax_(attention.kind == AttentionKind::kSoftmax),
        scale_(static_cast<T>(attention.scale)),
        width_(attention.head_dim),
        query_(query),
        sum_(sum) {
    std::fill_n(sum_, width_, 0);
  }

  // `key_of` and `value_of` give this head's part of a row.
  template <typename KeyOf, typename ValueOf>
  void Meet(RowRange rows, const KeyOf& key_of, const ValueOf& value_of, const QueryBias<T>& bias) {
    std::array<T, kTile> weights;
    for (int64_t first = rows.begin; first < rows.end; first += kTile) {
      const int64_t count = std::min(kTile, rows.end - first);
      for (int64_t i = 0; i < count; ++i) {
        Prefetch(value_of(first + i), width_);
        weights[i] = bias.AddTo(Dot(query_, key_of(first + i), width_), first + i);
      }
      Weigh(weights.data(), count);
      for (int64_t i = 0; i < count; ++i) {
        Prefetch(key_of(std::min(first + kTile + i, rows.end - 1)), width_);
        AddScaled(value_of(first + i), weights[i], width_, sum_);
      }
    }
  }

  void Finish() const {
    if (total_ > 0) Rescale(sum_, width_, 1 / total_);
  }

 private:
  static constexpr int64_t kTile = 16;

  // Softmax's weights are relative to the highest score so far, so the sums decay when that rises.
  void Weigh(T* scores, int64_t count) {
    if (!softmax_) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) scores[i] = scale_ * SiluValue(scores[i]);
      return;
    }
    const T peak = std::max(peak_, scale_ * Largest(scores, count));
    const T decay = Exp(peak_ - peak);
    Rescale(sum_, width_, decay);
    total_ = total_ * decay + Exponentiate(scores, count, scale_, peak);
    peak_ = peak;
  }

  bool softmax_;
  T scale_;
  int64_t width_;
  const T* query_;
  T* sum_;
  T peak_ = std::numeric_limits<T>::lowest();
  T total_ = 0;
};

template <typename T>
void AttendAs(CpuContext& context, const Attention& attention, const AttentionCache& cached,
              const AttentionBias& bias) {
  const CachedRows rows(attention.segments, cached);
  const CachedBias<T> biases(attention, cached, bias);
  const Matrix<const T> q(attention.q);
  const Matrix<const T> k(attention.k);
  const Matrix<const T> v(attention.v);
  const Matrix<T> out(attention.out);
  const Matrix<T> cache(MatrixOf(cached));
  const int64_t width = attention.head_dim;
  constexpr int64_t kUsualKeys = 64;
  ParallelFor(context, out.rows * attention.heads, kUsualKeys * width, [&](int64_t task) {
    const int64_t row = task / attention.heads;
    const int64_t col = task % attention.heads * width;
    const auto cached_key = [&](int64_t i) { return cache[i] + col; };
    const auto cached_value = [&](int64_t i) { return cache[i] + out.cols + col; };
    const auto key = [&](int64_t i) { return k[i] + col; };
    const auto value = [&](int64_t i) { return v[i] + col; };
    const CachedRows::Places places = rows.Of(row);
    const auto [past, present, target] = places;
    const auto [past_bias, present_bias] = biases.Of(row, places);
    Query<T> query(attention, q[row] + col, out[row] + col);
    query.Meet(past, cached_key, cached_value, past_bias);
    query.Meet(present, key, value, present_bias);
    query.Finish();
    if (target < 0) return;
    std::copy_n(key(row), width, cached_key(target));
    std::copy_n(value(row), width, cached_value(target));
    if (col == 0) biases.KeepTime(row, target);
  });
}

}  // namespace

void AttendWithCache(CpuContext& context, const Attention& attention, const AttentionCache& cache,
                     const AttentionBias& bias) {
  WithFloatType(attention.q.dtype(),
                [&]<typename T>() { AttendAs<T>(context, attention, cache, bias); });
}

void FillCache(CpuContext& context, const Attention& attention, const AttentionCache& cache,
               const AttentionBias& bias) {
  WithFloatType(attention.q.dtype(), [&]<typename T>() {
    const CachedRows rows(attention.segments, cache);
    const CachedBias<T> biases(attention, cache, bias);
    const Matrix<const T> k(attention.k);
    const Matrix<const T> v(attention.v);
    const Matrix<T> cached(MatrixOf(cache));
    ParallelFor(context, k.rows, cached.cols, [&](int64_t row) {
      const int64_t target = rows.Of(row).target;
      if (target < 0) return;
      std::copy_n(k[row], k.cols, cached[target]);
      std::copy_n(v[row], v.cols, cached[target] + k.cols);
      biases.KeepTime(row, target);
    });
  });
}

}  // namespace reel::internal
