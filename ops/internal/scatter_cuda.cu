// Chooses how ScatterRows treats its targets, and launches its two kernels.
//
// An indexed target needs no sort of all rows, but the rows that are alone in their runs are read a
// second time. So a lone target is indexed if its rows stay in L2, and a second one wherever it can
// be, since it then shares the first one's pass over the rows.
#include "reel/ops/internal/scatter_pieces.cuh"
#include "reel/ops/internal/scatter_runs.cuh"

namespace reel::internal {
namespace scatter {
namespace {

// One pass over the rows, for a target of either kind or for one of each.
class Pass {
 public:
  Pass(const Tensor& rows, double scale)
      : rows_(rows),
        scale_(scale),
        targets_{.tiles = static_cast<int>(CeilDiv(rows.rows(), kTileRows))} {
    RequireNearRows(rows);
  }

  void AddSorted(const ScatterTarget& target, const SortedRows& order) {
    RequireNearRows(target.table.tensor);
    targets_.sorted = {.table = Table(target.table, scale_),
                       .rows = order.rows.data<int32_t>(),
                       .ids = order.ids.data<int32_t>(),
                       .starts = order.starts.data<int32_t>(),
                       .pieces = NewPieces(2)};
  }

  void AddIndexed(const ScatterTarget& target) {
    const int64_t ids = target.table.tensor.rows();
    // Where a row can be a source, a piece has two rows or more.
    const int64_t most_runs = IsAligned(rows_) ? kTileRows / 2 : kTileRows;
    const auto tile_pieces = static_cast<int>(std::min(ids, most_runs));
    targets_.indexed = {
        .table = Table(target.table, scale_),
        .ids = target.ids.data<int32_t>(),
        .present = New<uint8_t>(CeilDiv(ids, 8), RoundUp(targets_.tiles, kWarpSize)),
        .sources = New<int64_t>(ids, targets_.tiles),
        .pieces = NewPieces(tile_pieces),
        .tile_pieces = tile_pieces};
  }

  void Run(CudaContext& context) const {
    WithDeviceType(rows_, [&]<typename T>() {
      const RunSummer<T> runs(rows_, targets_);
      ForEachBlock<kTileRows, 3>(context, runs.grid(), runs);
      const PieceSummer<T> pieces(rows_, targets_);
      ForEachBlock<kBlockThreads, 4>(context, pieces.grid(), pieces);
    });
  }

 private:
  // A grid must span a row, and 32 bits the bytes from one row to the next.
  static void RequireNearRows(const Tensor& matrix) {
    const Extent extent(matrix);
    Require(extent.cols <= 1 << 24 && extent.stride < 1 << 30, "CUDA", "the rows of ", matrix,
            " are too wide to be summed by id");
  }

  template <typename T>
  Matrix<T> New(int64_t rows, int64_t cols) {
    return Matrix<T>(scratch_.emplace_back(rows_.EmptyLike({rows, cols}, DTypeOf<T>())));
  }

  Matrix<float> NewPieces(int64_t tile_pieces) {
    return New<float>(targets_.tiles * tile_pieces, RoundUp(rows_.cols(), kPieceCols));
  }

  Tensor rows_;
  double scale_;
  Targets targets_;
  std::vector<Tensor> scratch_;
};

// The index has room for every id in every tile, which must not dwarf the rows.
bool CanIndex(const Tensor& rows, const ScatterTarget& target) {
  constexpr int64_t kNegligibleBytes = 32 << 20;
  const int64_t ids = target.table.tensor.rows();
  const int64_t bytes = ids * CeilDiv(rows.rows(), kTileRows) * int64_t{sizeof(Source)};
  return ids <= IndexedTarget::kMostIds && bytes <= std::max(rows.bytes(), kNegligibleBytes);
}

}  // namespace
}  // namespace scatter

void ScatterSortedRows(CudaContext& context, const Tensor& rows, double scale,
                       std::span<const ScatterTarget> targets, const SortedRows& order) {
  // Two targets in one launch must not have the same table.
  const bool takes_second = targets.size() > 1 && scatter::CanIndex(rows, targets[1]) &&
                            targets[1].table.tensor.raw() != targets[0].table.tensor.raw();
  scatter::Pass pass(rows, scale);
  pass.AddSorted(targets[0], order);
  if (takes_second) pass.AddIndexed(targets[1]);
  pass.Run(context);
  ScatterRows(context, rows, scale, targets.subspan(takes_second ? 2 : 1));
}

void ScatterRows(CudaContext& context, const Tensor& rows, double scale,
                 std::span<const ScatterTarget> targets) {
  constexpr int64_t kMostReadTwice = 16 << 20;
  if (targets.empty()) return;
  if (targets.size() == 1 && scatter::CanIndex(rows, targets[0]) &&
      rows.bytes() <= kMostReadTwice) {
    scatter::Pass pass(rows, scale);
    pass.AddIndexed(targets[0]);
    pass.Run(context);
  } else {
    ScatterSortedRows(context, rows, scale, targets, SortRows(context, targets[0]));
  }
}

}  // namespace reel::internal
