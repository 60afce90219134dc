#include <algorithm>
#include <cmath>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/lists/lists_kernels.h"

namespace reel::internal {
namespace {

int64_t MeanLength(const SegmentsView& segments) {
  return segments.live_rows() / std::max<int64_t>(segments.sequences(), 1) + 1;
}

}  // namespace

void SumLists(CpuContext& context, const RowLists& lists, const Tensor& from, const Tensor& weights,
              const Gradient::Destination& to) {
  WithFloatType(from.dtype(), [&]<typename T>() {
    const Matrix<const T> in(from);
    const Matrix<T> out(to.tensor);
    const T* factors = weights.data<T>();
    ParallelFor(context, out.rows, MeanLength(lists.segments) * out.cols, [&](int64_t list) {
      const RowRange entries = lists.segments.Sequence(list);
      const T share = lists.Share<T>(entries.size());
      if (!to.add) std::fill_n(out[list], out.cols, 0);
      for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
        if (const int64_t row = lists.RowOf(entry, in.rows); row >= 0)
          AddScaled(in[row], factors != nullptr ? share * factors[entry] : share, out.cols,
                    out[list]);
      }
    });
  });
}

void FillLists(CpuContext& context, const RowLists& lists, const Tensor& from, const Tensor& to) {
  to.Rows(lists.segments.live_rows(), to.rows()).SetZero();
  WithFloatType(from.dtype(), [&]<typename T>() {
    const Matrix<const T> in(from);
    const Matrix<T> out(to);
    ParallelFor(context, in.rows, MeanLength(lists.segments) * in.cols, [&](int64_t list) {
      const RowRange entries = lists.segments.Sequence(list);
      const T share = lists.Share<T>(entries.size());
      for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
        std::transform(in[list], in[list] + in.cols, out[entry],
                       [share](T value) { return share * value; });
      }
    });
  });
}

// Threads divide the ids, so each row receives its terms in the order of the entries.
void ScatterLists(CpuContext& context, const Jagged& ids, const Tensor& from, const Tensor& weights,
                  const Gradient::Destination& to) {
  if (!to.add) to.tensor.SetZero();
  const SegmentsView segments(ids.segments());
  const int32_t* rows = ids.values().data<int32_t>();
  const int64_t parts = context.threads();
  WithFloatType(from.dtype(), [&]<typename T>() {
    const Matrix<const T> in(from);
    const Matrix<T> out(to.tensor);
    const T* factors = weights.data<T>();
    ParallelFor(context, parts, segments.live_rows() * in.cols / parts, [&](int64_t part) {
      const RowRange own = {out.rows * part / parts, out.rows * (part + 1) / parts};
      for (int64_t entry = 0; entry < segments.live_rows(); ++entry) {
        if (own.Contains(rows[entry]))
          AddScaled(in[segments.Owner(entry)], factors[entry], in.cols, out[rows[entry]]);
      }
    });
  });
}

void ScoreLists(CpuContext& context, const RowLists& lists, const Tensor& states,
                const Tensor& table, const Tensor& scores) {
  WithFloatType(states.dtype(), [&]<typename T>() {
    const Matrix<const T> left(states);
    const Matrix<const T> right(table);
    T* out = scores.data<T>();
    ParallelFor(context, scores.rows(), left.cols, [&](int64_t entry) {
      const int32_t list = lists.segments.Owner(entry);
      const int64_t row = lists.RowOf(entry, right.rows);
      out[entry] = list < 0 || row < 0 ? 0 : Dot(left[list], right[row], left.cols);
    });
  });
}

void LogSumExpOfLists(CpuContext& context, const Jagged& x, const Tensor& out) {
  const SegmentsView segments(x.segments());
  const Tensor scratch = x.values().Clone();
  WithFloatType(out.dtype(), [&]<typename T>() {
    T* values = scratch.data<T>();
    T* results = out.data<T>();
    ParallelFor(context, out.rows(), MeanLength(segments), [&](int64_t list) {
      const RowRange entries = segments.Sequence(list);
      const T peak = Largest(values + entries.begin, entries.size());
      const T sum = Exponentiate<T>(values + entries.begin, entries.size(), 1, peak);
      results[list] = entries.size() > 0 ? peak + std::log(sum) : 0;
    });
  });
}

}  // namespace reel::internal
