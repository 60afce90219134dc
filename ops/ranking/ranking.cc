#include "reel/ops/ranking/ranking.h"

#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/score_tiles.h"
#include "reel/ops/ranking/ranking_kernels.h"

namespace reel {
namespace {

internal::Ranking Checked(std::string_view op, const Tensor& states, const Tensor& table,
                          const Jagged& seen, const Tensor& shifts) {
  internal::RequireScorable(op, states, table);
  if (seen.defined()) {
    internal::RequireIds(op, "seen", seen.values(), {seen.values().size()}, states.device(),
                         table.rows());
    Require(seen.segments().sequences() == states.rows(), op, "seen has ",
            seen.segments().sequences(), " sequences for the users of ", states);
  }
  if (shifts.defined()) {
    internal::RequireExactly(op, "shifts", shifts, DType::kF32, {seen.values().size(), 1},
                             states.device());
  }
  return {states, table, seen, shifts};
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
                   const Jagged& seen, const Tensor& shifts) {
  constexpr std::string_view kOp = "RankTargets";
  const TraceScope trace(kOp);
  const internal::Ranking ranking = Checked(kOp, states, table, seen, shifts);
  internal::RequireIds(kOp, "targets", targets, {states.rows()}, states.device(), table.rows());
  Tensor ranks = targets.EmptyLike();
  const auto sweep = [&](auto& gpu) { return TryRankBySweep(gpu, ranking, targets, ranks); };
  if (shifts.defined() || !internal::TryOnCuda(states, sweep)) RankByTiles(ranking, targets, ranks);
  return ranks;
}

TopItems FindTopItems(const Tensor& states, const Tensor& table, int64_t k, const Jagged& seen,
                      const Tensor& shifts) {
  constexpr std::string_view kOp = "FindTopItems";
  const TraceScope trace(kOp);
  const internal::Ranking ranking = Checked(kOp, states, table, seen, shifts);
  Require(k > 0, kOp, "k must be positive, got ", k);
  TopItems best = internal::EmptyTopItems(states, k);
  const auto sweep = [&](auto& gpu) { return TrySelectBySweep(gpu, ranking, best); };
  if (shifts.defined() || !internal::TryOnCuda(states, sweep)) SelectByTiles(ranking, best);
  for (const Tensor* source : {&states, &table, &shifts}) {
    if (!source->defined()) continue;
    best.scores.storage()->lineage.CutFrom(source->storage()->lineage,
                                           "comes from FindTopItems, which has no gradient. Score "
                                           "its ids with ScoreEach, or Detach it");
  }
  return best;
}

}  // namespace reel
