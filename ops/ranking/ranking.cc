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
  // For a few users, copying the table would cost more than padding it saves.
  const internal::ScoreTiles tiles(states, table, /*pad=*/states.rows() > 8);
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

// Ids and scores lie side by side, in i32 [2, users, k], so that one copy moves both.
TopItems HalvesOf(const Tensor& both) {
  const Shape shape = {both.shape()[1], both.shape()[2]};
  const std::shared_ptr<void> second(both.storage()->memory, both.Rows(1, 2).raw());
  return {both.Rows(0, 1).Reshape(shape), Tensor::Wrap(second, shape, DType::kF32, both.device())};
}

}  // namespace

TopItems TopItems::To(Device device) const {
  const bool side_by_side = ids.rank() == 2 && ids.shape() == scores.shape() &&
                            ids.storage()->size == 2 * ids.size() &&
                            scores.raw() == ids.data<int32_t>() + ids.size();
  if (!side_by_side) return {ids.To(device), scores.To(device)};
  return HalvesOf(ids.View({{2, ids.rows(), ids.cols()}, 0, ids.size()}).To(device));
}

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
  TopItems best = HalvesOf(states.EmptyLike({2, states.rows(), k}, DType::kI32));
  ForEachMaskedTile(kOp, states, table, excluded, [&](auto& context, RowRange users, auto scores) {
    SelectBest(context, scores,
               {best.ids.Rows(users.begin, users.end), best.scores.Rows(users.begin, users.end)});
  });
  return best;
}

}  // namespace reel
