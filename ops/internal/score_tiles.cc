#include "reel/ops/internal/score_tiles.h"

#include <algorithm>
#include <limits>

#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/gemm.h"

namespace reel::internal {
namespace {

constexpr int64_t kTensorCoreMultiple = 8;

Tensor PaddedCopy(const Tensor& table, DType dtype) {
  const int64_t rows = RoundUp(table.rows(), kTensorCoreMultiple);
  if (rows == table.rows()) return table.To(dtype);
  Tensor padded = table.EmptyLike({rows, table.cols()}, dtype);
  padded.Rows(0, table.rows()).CopyFrom(table);
  padded.Rows(table.rows(), rows).SetZero();
  return padded;
}

// The CPU's tiles stay within its cache. A GPU's take 32 MiB, or up to 256 MiB where that would be
// so few rows that passing over the table for each tile cost more than the tile.
int64_t MostScores(int64_t items, Device device) {
  constexpr int64_t kMebi = int64_t{1} << 20;
  return device.is_cuda() ? std::clamp(1024 * items, 8 * kMebi, 64 * kMebi) : kMebi;
}

// For tiles of about equal size.
int64_t TileRows(int64_t rows, int64_t items, Device device) {
  constexpr int64_t kLeastRows = 64;
  const int64_t tiles = std::max<int64_t>(CeilDiv(rows * items, MostScores(items, device)), 1);
  return std::max(RoundUp(CeilDiv(rows, tiles), kLeastRows), kLeastRows);
}

}  // namespace

ScoreTiles::ScoreTiles(std::string_view op, const Tensor& states, const Tensor& table)
    : states_(states), items_(table.rows()) {
  RequireMatrix(op, "states", states);
  RequireOperand(op, "table", table, {items_, states.cols()}, states);
  Require(items_ > 0 && items_ < std::numeric_limits<int32_t>::max(), op, "cannot score the ",
          items_, " items of ", table);
  table_ = states.device().is_cuda() ? PaddedCopy(table, states.dtype()) : table;
  tile_rows_ = TileRows(states.rows(), items_, states.device());
}

Tensor ScoreTiles::Score(RowRange rows) const {
  Tensor scores = states_.EmptyLike({rows.size(), table_.rows()}, SumType(states_.dtype()));
  Gemm({Plain(states_.Rows(rows.begin, rows.end)), Transposed(table_), scores});
  return scores;
}

}  // namespace reel::internal
