#include "reel/ops/internal/score_tiles.h"

#include <algorithm>
#include <limits>

#include "reel/core/internal/tape_hooks.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/gemm.h"

namespace reel::internal {
namespace {

// The CPU's tiles stay within its cache. A GPU's take 32 MiB, or up to 512 MiB where that would be
// so few rows that passing over the table and its gradient for each tile cost as much as the tile.
int64_t MostScores(const Tensor& table) {
  constexpr int64_t kMebi = int64_t{1} << 20;
  const int64_t wanted_rows = std::max<int64_t>(1024, 4 * table.cols());
  return table.device().is_cuda() ? std::clamp(wanted_rows * table.rows(), 8 * kMebi, 128 * kMebi)
                                  : kMebi;
}

// For tiles of about equal size.
int64_t TileRows(int64_t rows, const Tensor& table) {
  constexpr int64_t kLeastRows = 64;
  const int64_t tiles = std::max<int64_t>(CeilDiv(rows * table.rows(), MostScores(table)), 1);
  return std::max(RoundUp(CeilDiv(rows, tiles), kLeastRows), kLeastRows);
}

}  // namespace

int64_t PaddedRows(const Tensor& table) {
  constexpr int64_t kTensorCoreMultiple = 8;
  return RoundUp(table.rows(), table.device().is_cuda() ? kTensorCoreMultiple : 1);
}

Tensor PaddedTable(const Tensor& table, DType dtype) {
  const int64_t rows = PaddedRows(table);
  if (rows == table.rows()) return Rounded(table, dtype);
  Tensor padded = table.EmptyLike({rows, table.cols()}, dtype);
  padded.Rows(0, table.rows()).CopyFrom(table.Detach());
  padded.Rows(table.rows(), rows).SetZero();
  return padded;
}

void RequireScorable(std::string_view op, const Tensor& states, const Tensor& table) {
  RequireMatrix(op, "states", states);
  RequireOperand(op, "table", table, {table.rows(), states.cols()}, states);
  Require(table.rows() > 0 && table.rows() < std::numeric_limits<int32_t>::max(), op,
          "cannot score the ", table.rows(), " items of ", table);
}

ScoreTiles::ScoreTiles(const Tensor& states, const Tensor& table, bool pad)
    : states_(states),
      table_(pad ? PaddedTable(table, states.dtype()) : table.To(states.dtype())),
      tile_rows_(TileRows(states.rows(), table)) {}

Tensor ScoreTiles::Score(RowRange rows) const {
  Tensor scores = states_.EmptyLike({rows.size(), table_.rows()}, SumType(states_.dtype()));
  Gemm({Plain(states_.Rows(rows.begin, rows.end)), Transposed(table_), scores});
  return scores;
}

}  // namespace reel::internal
