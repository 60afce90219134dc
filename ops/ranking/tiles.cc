// Ranking from matrix products. A large table is cut into strips of items, and ScoreTiles cuts the
// users, so that neither a tile of scores nor a copy of a strip grows with the catalogue.
//
// A library chooses its order of summation by the shape of a product. All strips therefore have one
// shape, the last by overlapping the one before it, so that they round alike.
#include <algorithm>

#include "reel/core/internal/dispatch.h"
#include "reel/ops/embedding/embedding_kernels.h"
#include "reel/ops/internal/dispatch_indices.h"
#include "reel/ops/internal/score_tiles.h"
#include "reel/ops/ranking/ranking_kernels.h"

namespace reel::internal {
namespace {

// For so few users, copying the table would cost more than padding it saves.
constexpr int64_t kFewUsers = 8;

// How many items a strip has, when `k` winners are carried from each to the next.
int64_t StripItems(const Ranking& ranking, int64_t k) {
  constexpr int64_t kMultiple = 64;
  // The targets' scores cost one more strip, which should be a small share.
  constexpr int64_t kLeastStrips = 8;
  int64_t most = ranking.states.device().is_cuda() ? 65536 : 4096;
  if (ranking.users() <= kFewUsers && ranking.table.dtype() == ranking.states.dtype()) most *= 8;
  const int64_t items = ranking.items();
  if (items <= std::max(kLeastStrips * most, 32 * k)) return items;
  return RoundUp(CeilDiv(items, CeilDiv(items, std::max(most, 16 * k))), kMultiple);
}

// Calls `visit(users, f32 scores)` for each tile of `users` and all of `strip`.
template <typename Visit>
void ScoreStrip(const Ranking& ranking, RowRange users, const Tensor& strip, const Visit& visit) {
  const ScoreTiles tiles(ranking.states.Rows(users.begin, users.end), strip,
                         /*pad=*/ranking.users() > kFewUsers);
  tiles.ForEach([&](RowRange rows, const Tensor& scores) {
    visit(RowRange{users.begin + rows.begin, users.begin + rows.end}, scores.To(DType::kF32));
  });
}

// Calls `visit(context, tile)` for each tile of `users`, with its scores shifted.
template <typename Visit>
void ForEachShiftedTile(const Ranking& ranking, RowRange users, int64_t width, const Visit& visit) {
  const int64_t items = ranking.items();
  for (int64_t first = 0; first < items; first += width) {
    const int64_t start = std::min(first, items - width);
    const Tensor strip =
        width < items ? ranking.table.Rows(start, start + width).Contiguous() : ranking.table;
    ScoreStrip(ranking, users, strip, [&](RowRange rows, const Tensor& scores) {
      const ScoreTile tile = {Matrix<float>(scores.Columns(first - start, width)), rows.begin,
                              static_cast<int32_t>(first)};
      Dispatch(scores, [&](auto& context) {
        if (ranking.excluded.defined()) ShiftScores(context, Shifter(ranking), tile);
        visit(context, tile);
      });
    });
  }
}

// Gathers the targets of at most `width` users into a strip of their own, and copies the diagonal
// of its scores to those users' rows of `target_scores`.
void ScoreTargets(const Ranking& ranking, RowRange users, int64_t width, const Tensor& targets,
                  const Tensor& target_scores) {
  const Tensor strip =
      Tensor::Zeros({width, ranking.table.cols()}, ranking.states.dtype(), targets.device());
  Dispatch(strip, [&](auto& context) {
    Gather(context, ranking.table, targets.Rows(users.begin, users.end), 1,
           strip.Rows(0, users.size()));
  });
  ScoreStrip(ranking, users, strip, [&](RowRange rows, const Tensor& scores) {
    const Layout diagonal = {{rows.size(), 1}, rows.begin - users.begin, scores.row_stride() + 1};
    target_scores.Rows(rows.begin, rows.end).CopyFrom(scores.View(diagonal));
  });
  if (!ranking.amounts.defined()) return;
  DispatchIndices(
      targets, ranking.amounts.size(),
      TargetShifter{Shifter(ranking), users, targets.data<int32_t>(), target_scores.data<float>()});
}

}  // namespace

void RankByTiles(const Ranking& ranking, const Tensor& targets, const Tensor& ranks) {
  const int64_t width = StripItems(ranking, 0);
  const bool is_cut = width < ranking.items();
  const Tensor target_scores = ranks.EmptyLike({is_cut ? ranking.users() : 0, 1}, DType::kF32);
  const RankTally tally = {ranking.items(), targets.data<int32_t>(), target_scores.data<float>(),
                           ranks.data<int32_t>()};
  const int64_t at_once = is_cut ? width : ranking.users();
  for (int64_t first = 0; first < ranking.users(); first += at_once) {
    const RowRange users = {first, std::min(first + at_once, ranking.users())};
    if (is_cut) ScoreTargets(ranking, users, width, targets, target_scores);
    ForEachShiftedTile(ranking, users, width, [&](auto& context, const ScoreTile& tile) {
      CountRanks(context, tile, tally);
    });
  }
}

void SelectByTiles(const Ranking& ranking, const TopItems& best) {
  const auto select = [&](auto& context, const ScoreTile& tile) {
    SelectBest(context, tile, RowsOf(best, {tile.first_user, tile.first_user + tile.scores.rows}));
  };
  ForEachShiftedTile(ranking, {0, ranking.users()}, StripItems(ranking, best.ids.cols()), select);
}

}  // namespace reel::internal
