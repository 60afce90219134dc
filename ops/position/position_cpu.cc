#include <array>
#include <vector>

#include "reel/core/internal/cpu_lanes.h"
#include "reel/ops/internal/scatter.h"
#include "reel/ops/position/position_kernels.h"

namespace reel::internal {
namespace {

// All rows in short runs, ordered by their distance from the start of their sequence, or from its
// end. The sequences then share each part of a table while it is in the cache.
std::vector<RowRange> RunsByPosition(const SegmentsView& segments, int64_t rows, bool from_end) {
  constexpr int64_t kRunRows = 64;
  std::vector<RowRange> unfinished = {{segments.live_rows(), rows}};
  for (int64_t b = 0; b < segments.sequences(); ++b) unfinished.push_back(segments.Sequence(b));
  std::vector<RowRange> runs;
  while (true) {
    // No run is empty, since threads take equal numbers of them.
    std::erase_if(unfinished, [](RowRange left) { return left.size() == 0; });
    if (unfinished.empty()) return runs;
    for (RowRange& left : unfinished) {
      const int64_t count = std::min(left.size(), kRunRows);
      runs.push_back(from_end ? RowRange{left.end - count, left.end}
                              : RowRange{left.begin, left.begin + count});
      from_end ? left.end -= count : left.begin += count;
    }
  }
}

// `ids(table, row)` is the row of a table that `row` takes, or -1.
template <typename T, typename Entry, typename Ids, size_t kTables>
void AddRowsAs(CpuContext& context, const ScaledRows& rows, std::span<const RowRange> runs,
               const Ids& ids, const std::array<Tensor, kTables>& given_tables) {
  if (runs.empty()) return;
  const auto tables =
      Unrolled<kTables>([&]<int kI>() { return Matrix<const Entry>(given_tables[kI]); });
  const Matrix<const T> from(rows.x);
  const Matrix<T> to(rows.out);
  const Route route = RouteTo(rows.out);
  ParallelFor(context, std::ssize(runs), rows.out.size() / std::ssize(runs), [&](int64_t run) {
    for (int64_t row = runs[run].begin; row < runs[run].end; ++row) {
      const auto found = Unrolled<kTables>([&]<int kI>() {
        const int32_t id = ids(kI, row);
        return id < 0 ? nullptr : tables[kI][id];
      });
      ForEachLanes<T>(to.cols, [found, route, scale = rows.scale, x = from[row],
                                out = to[row]]<typename Lanes>(int64_t col) {
        PrefetchBeyond<1>(x + col);
        Lanes sum = Lanes::Of(0);
        for (const Entry* entries : found) {
          if (entries != nullptr) sum = sum + Lanes::Load(entries + col);
        }
        sum.PlusProduct(Lanes::Of(scale), Lanes::Load(x + col)).Store(out + col, route);
      });
    }
  });
}

template <typename Ids, size_t kTables>
void AddRows(CpuContext& context, const ScaledRows& rows, std::span<const RowRange> runs,
             const Ids& ids, const std::array<Tensor, kTables>& tables) {
  WithStorageType(rows.x.dtype(), [&]<typename T>() {
    if (tables[0].dtype() == rows.x.dtype()) {
      AddRowsAs<T, T>(context, rows, runs, ids, tables);
    } else {
      AddRowsAs<T, Wide<T>>(context, rows, runs, ids, tables);
    }
  });
}

}  // namespace

void AddTableRows(CpuContext& context, const ScaledRows& rows, const Positions& positions,
                  const Tensor& table) {
  const PositionsView view(positions);
  AddRows(context, rows, RunsByPosition(view.segments(), rows.x.rows(), false), view,
          std::array{table});
}

void AddTableRows(CpuContext& context, const ScaledRows& rows, const TableRowFinder& found,
                  const Tensor& position_table, const Tensor& time_table) {
  const bool from_end = found.options.anchor == TimeAnchor::kLast;
  AddRows(context, rows, RunsByPosition(found.segments, rows.x.rows(), from_end), found,
          std::array{position_table, time_table});
}

void SumByPosition(CpuContext& context, const ScaledRows& rows, const Positions& positions,
                   const Gradient::Destination& table) {
  if (rows.out.defined()) {
    WithStorageType(rows.x.dtype(), [&]<typename T>() {
      const Matrix<const T> from(rows.x);
      const Matrix<T> to(rows.out);
      ParallelFor(context, to.rows, to.cols, [&](int64_t row) {
        ForEachLanes<T>(to.cols, [scale = rows.scale, x = from[row],
                                  out = to[row]]<typename Lanes>(int64_t col) {
          (Lanes::Of(scale) * Lanes::Load(x + col)).Store(out + col, Route::kCached);
        });
      });
    });
  }
  const PositionsView view(positions);
  const ScatterTarget target = {rows.x.EmptyLike({rows.x.rows()}, DType::kI32), table};
  const std::span ids = target.ids.span<int32_t>();
  ParallelFor(context, std::ssize(ids), 1, [&](int64_t row) { ids[row] = view(0, row); });
  ScatterRows(context, rows.x, 1, {&target, 1});
}

void ScatterByPosition(CpuContext& context, const Tensor& dy, const PositionOrder& /*order*/,
                       std::span<const ScatterTarget> targets) {
  ScatterRows(context, dy, 1, targets);
}

}  // namespace reel::internal
