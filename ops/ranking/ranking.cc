#include "reel/ops/ranking/ranking.h"

#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/score_tiles.h"
#include "reel/ops/ranking/ranking_kernels.h"

namespace reel {
namespace {

internal::Ranking Checked(std::string_view op, const Tensor& states, const Tensor& table,
                          const ScoreShifts& shifts) {
  internal::RequireScorable(op, states, table);
  const auto& [excluded, amounts] = shifts;
  if (excluded.defined()) {
    internal::RequireIds(op, "excluded", excluded.values(), {excluded.values().size()},
                         states.device(), table.rows());
    Require(excluded.segments().sequences() == states.rows(), op, "excluded has ",
            excluded.segments().sequences(), " sequences for the users of ", states);
  }
  if (amounts.defined()) {
    internal::RequireExactly(op, "amounts", amounts, DType::kF32, {excluded.values().size(), 1},
                             states.device());
  }
  return {states, table, excluded, amounts};
}

}  // namespace

TopItems TopItems::To(Device device) const {
  const bool side_by_side = ids.rank() == 2 && ids.shape() == scores.shape() &&
                            ids.storage()->size == 2 * ids.size() &&
                            scores.raw() == ids.data<int32_t>() + ids.size();
  if (!side_by_side) return {ids.To(device), scores.To(device)};
  return internal::HalvesOf(ids.View({{2, ids.rows(), ids.cols()}, 0, ids.size()}).To(device));
}

Tensor RankTargets(const Tensor& states, const Tensor& table, const Tensor& targets,
                   const ScoreShifts& shifts) {
  constexpr std::string_view kOp = "RankTargets";
  const TraceScope trace(kOp);
  const internal::Ranking ranking = Checked(kOp, states, table, shifts);
  internal::RequireIds(kOp, "targets", targets, {states.rows()}, states.device(), table.rows());
  Tensor ranks = targets.EmptyLike();
  const auto sweep = [&](auto& gpu) { return TryRankBySweep(gpu, ranking, targets, ranks); };
  if (shifts.amounts.defined() || !internal::TryOnCuda(states, sweep))
    RankByTiles(ranking, targets, ranks);
  return ranks;
}

TopItems FindTopItems(const Tensor& states, const Tensor& table, int64_t k,
                      const ScoreShifts& shifts) {
  constexpr std::string_view kOp = "FindTopItems";
  const TraceScope trace(kOp);
  const internal::Ranking ranking = Checked(kOp, states, table, shifts);
  Require(k > 0, kOp, "k must be positive, got ", k);
  TopItems best = internal::EmptyTopItems(states, k);
  const auto sweep = [&](auto& gpu) { return TrySelectBySweep(gpu, ranking, best); };
  if (shifts.amounts.defined() || !internal::TryOnCuda(states, sweep)) SelectByTiles(ranking, best);
  return best;
}

}  // namespace reel
