#include "reel/ops/ranking/ranking.h"

#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/score_tiles.h"
#include "reel/ops/ranking/ranking_kernels.h"

namespace reel {
namespace {

using internal::RowRange;

// Calls `visit(context, users, scores)` for each tile, with the excluded scores at -inf.
template <typename Visit>
void ForEachMaskedTile(std::string_view op, const Tensor& states, const Tensor& table,
                       const Jagged& excluded, const Visit& visit) {
  const TraceScope trace(op);
  internal::RequireScorable(op, states, table);
  const internal::ScoreTiles tiles(states, table);
  if (excluded.defined()) {
    internal::RequireIds(op, "excluded", excluded.values(), {excluded.values().size()},
                         states.device(), tiles.items());
    Require(excluded.segments().sequences() == states.rows(), op, "excluded has ",
            excluded.segments().sequences(), " sequences for the users of ", states);
  }
  tiles.ForEach([&](RowRange users, const Tensor& padded) {
    const Tensor tile = padded.To(DType::kF32).Columns(0, tiles.items());
    const internal::Matrix<float> scores(tile);
    internal::Dispatch(tile, [&](auto& context) {
      if (excluded.defined()) MaskScores(context, excluded, users.begin, scores);
      visit(context, users, scores);
    });
  });
}

}  // namespace

Tensor RankTargets(const Tensor& states, const Tensor& table, const Tensor& targets,
                   const Jagged& excluded) {
  constexpr std::string_view kOp = "RankTargets";
  internal::RequireMatrix(kOp, "states", states);
  internal::RequireIds(kOp, "targets", targets, {states.rows()}, states.device(), table.rows());
  Tensor ranks = targets.EmptyLike();
  ForEachMaskedTile(kOp, states, table, excluded, [&](auto& context, RowRange users, auto scores) {
    CountRanks(context, scores, targets.data<int32_t>() + users.begin,
               ranks.data<int32_t>() + users.begin);
  });
  return ranks;
}

TopItems FindTopItems(const Tensor& states, const Tensor& table, int64_t k,
                      const Jagged& excluded) {
  constexpr std::string_view kOp = "FindTopItems";
  internal::RequireMatrix(kOp, "states", states);
  Require(k > 0, kOp, "k must be positive, got ", k);
  const Shape shape = {states.rows(), k};
  TopItems best = {states.EmptyLike(shape, DType::kI32), states.EmptyLike(shape, DType::kF32)};
  ForEachMaskedTile(kOp, states, table, excluded, [&](auto& context, RowRange users, auto scores) {
    SelectBest(context, scores,
               {best.ids.Rows(users.begin, users.end), best.scores.Rows(users.begin, users.end)});
  });
  return best;
}

}  // namespace reel
