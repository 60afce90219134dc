#include <algorithm>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/attention/cached_kernels.h"

namespace reel::internal {
namespace {

// How many rows ahead of its use a key is asked for.
constexpr int64_t kLookAhead = 6;

template <typename T>
void AttendAs(CpuContext& context, const Attention& attention, const CachedRows& rows,
              const Tensor& cached) {
  const Matrix<const T> q(attention.q);
  const Matrix<const T> k(attention.k);
  const Matrix<const T> v(attention.v);
  const Matrix<T> out(attention.out);
  const Matrix<T> cache(cached);
  const int64_t width = attention.head_dim;
  constexpr int64_t kUsualKeys = 64;
  ParallelFor(context, out.rows * attention.heads, kUsualKeys * width, [&](int64_t task) {
    const int64_t row = task / attention.heads;
    const int64_t key_col = task % attention.heads * width;
    const int64_t value_col = out.cols + key_col;
    const auto [past, present, target] = rows.Of(row);
    T* sum = out[row] + key_col;
    std::fill_n(sum, width, 0);
    RunningWeights<T> weights = {attention.kind == AttentionKind::kSoftmax,
                                 static_cast<T>(attention.scale)};
    const auto meet = [&](const T* key, const T* value) {
      const auto [decay, weight] = weights.Next(Dot(q[row] + key_col, key, width));
      if (decay != 1) Rescale(sum, width, decay);
      AddScaled(value, weight, width, sum);
    };
    for (int64_t i = past.begin; i < past.end; ++i) {
      const T* ahead = cache[std::min(i + kLookAhead, past.end - 1)];
      Prefetch(ahead + key_col, width);
      Prefetch(ahead + value_col, width);
      meet(cache[i] + key_col, cache[i] + value_col);
    }
    for (int64_t i = present.begin; i < present.end; ++i) meet(k[i] + key_col, v[i] + key_col);
    if (weights.total > 0) Rescale(sum, width, 1 / weights.total);
    if (target < 0) return;
    std::copy_n(k[row] + key_col, width, cache[target] + key_col);
    std::copy_n(v[row] + key_col, width, cache[target] + value_col);
  });
}

}  // namespace

void AttendWithCache(CpuContext& context, const Attention& attention, const CachedRows& rows,
                     const Tensor& cache) {
  WithFloatType(cache.dtype(), [&]<typename T>() { AttendAs<T>(context, attention, rows, cache); });
}

}  // namespace reel::internal
