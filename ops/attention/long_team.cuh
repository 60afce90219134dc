// What a consumer warpgroup of attention's long kernels works with.
#pragma once

#include "reel/ops/attention/long_layout.cuh"
#include "reel/ops/attention/mask.cuh"
#include "reel/ops/internal/mma/turn.cuh"
#include "reel/ops/internal/mma/wgmma.cuh"

namespace reel::internal {

// Starts a batch of products: scores = own · metᵀ. The own rows are read from shared memory at
// every step, because ptxas 13.0 can overwrite an Operand that a loop keeps for wgmma.
template <int kWidth, int kStep>
__device__ void StartScoring(Fragment (&scores)[kStep], const Tile (&own)[kWidth],
                             const Tile (&met)[kWidth][kStep]) {
  wgmma::Begin();
#pragma unroll
  for (int i = 0; i < kWidth; ++i)
    wgmma::Start<kTransposed, kStep>(scores, own[i], met[i][0], i > 0);
  wgmma::Commit();
}

// Starts a batch of products: sums += weights · met.
template <int kWidth, int kStep>
__device__ void StartSumming(Fragment (&sums)[kWidth], Operand (&weights)[kStep],
                             const Tile (&met)[kWidth][kStep]) {
  wgmma::Begin(sums, weights);
#pragma unroll
  for (int i = 0; i < kStep; ++i)
    wgmma::Start<kAsStored, kWidth, kStep>(sums, weights[i], met[0][i]);
  wgmma::Commit();
}

template <Tiling kTiling>
using TeamTurn = Turn<kTiling.turns ? kTiling.teams : 1>;

// One team's part of a task. Steps are counted through all tasks of the block, and the team has
// pairs in those from begin() to end(). It must await and release both kinds of rows in each, and
// release its own rows once.
template <typename Layout>
class TeamTask {
 public:
  static constexpr Tiling kTiling = Layout::kTiling;
  using Met = Layout::Met;

  // Waits for the own rows.
  __device__ TeamTask(Layout& shared, int team, bool has_targets, const Task& task,
                      unsigned tasks_done, unsigned steps_done)
      : shared_(shared), team_(team), task_(task), own_use_(tasks_done), origin_(steps_done) {
    const Reach<int>* reaches = shared.reaches[shared.own_ring.Await(own_use_)] + Owner() * kSide;
    const int first = task.first + Owner() * kSide;
    mask_ = {first, {reaches[Fragment::Row(0)], reaches[Fragment::Row(1)]}, has_targets};

    // Both distances are in rows, along the walk.
    constexpr bool kWalksBack = Layout::kRole == kQuery;
    const Reach<int> upper = reaches[Lane()];
    const Reach<int> lower = reaches[Lane() + kWarpSize];
    const unsigned nearest = (kWalksBack ? Layout::kOwners - 1 - Owner() : Owner()) * kSide;
    const unsigned farthest =
        kWalksBack ? task.first + Layout::kOwnRows -
                         __reduce_min_sync(kWholeWarp, std::min(upper.begin, first))
                   : __reduce_max_sync(kWholeWarp, std::max(upper.end, lower.end)) - task.first;
    begin_ = origin_ + nearest / Layout::kMetRows;
    end_ = origin_ +
           std::min<unsigned>((farthest + Layout::kMetRows - 1) / Layout::kMetRows, task.steps);
  }

  __device__ unsigned begin() const { return begin_; }
  __device__ unsigned end() const { return end_; }
  __device__ int team() const { return team_; }
  __device__ int head() const { return task_.head; }
  __device__ const RowMask& mask() const { return mask_; }
  __device__ TeamTurn<kTiling> turn() const { return {team_}; }

  __device__ const Layout::Own& Own(RowKind kind) const {
    return shared_.own[OwnStage()][kind][Owner()];
  }
  __device__ Terms OwnTerms(int half) const {
    return Layout::kOwnsTerms ? shared_.terms[OwnStage()][Owner() * kSide + Fragment::Row(half)]
                              : Terms{};
  }
  // Once the products of `step` have read the own rows.
  __device__ void ReleaseOwnIfLast(unsigned step) const {
    if (step + 1 == end_) shared_.own_ring.Release(own_use_);
  }

  __device__ const Met& AwaitScored(unsigned step) const {
    return shared_.scored[shared_.scored_ring.Await(step)];
  }
  __device__ const Met& AwaitWeighted(unsigned step) const {
    return shared_.weighted[shared_.weighted_ring.Await(step)];
  }
  __device__ const Terms* MetTerms(unsigned step) const {
    return shared_.terms[shared_.scored_ring.Stage(step)];
  }
  __device__ void ReleaseScored(unsigned step) const { shared_.scored_ring.Release(step); }
  __device__ void ReleaseWeighted(unsigned step) const { shared_.weighted_ring.Release(step); }

  __device__ void Mask(Fragment (&scores)[kTiling.step], unsigned step, bool softmax) const {
    mask_.Apply<kTiling.step>(scores, Layout::FirstMet(task_, static_cast<int>(step - origin_)),
                              softmax);
  }

  // Lets steps pass in which only other teams have pairs. Each uses up a turn, as theirs do, but
  // only after its buffers are released: the team that has the turn may be waiting to refill them.
  __device__ void Skip(unsigned from, unsigned to) const {
#pragma unroll 1
    for (unsigned step = from; step != to; ++step) {
      AwaitScored(step);
      ReleaseScored(step);
      AwaitWeighted(step);
      ReleaseWeighted(step);
      turn().Take();
      turn().Pass();
    }
  }

  // Writes the team's rows of this head straight from its registers, since the next task's rows may
  // already fill shared memory. Neighbours first swap a pair of values, so that stores fill whole
  // sectors.
  __device__ void Store(Fragment (&sums)[kTiling.width], const float (&factors)[2],
                        const Panel& all, int head_dim, const Panel& all_slopes = {}) const {
    const Panel panel = {all.At(mask_.first, head() * head_dim), all.stride, all.rows - mask_.first,
                         head_dim};
    const Panel slopes = all_slopes.AnyFrom(mask_.first, head() * head_dim);
    ScaleRows(sums, factors);
    const bool odd = Lane() % 2 != 0;
    const int in_groups = Lane() % 2 * 8 + Lane() % 4 / 2 * 4;
    const auto place_in = [&](const Panel& matrix, int i, int group, int half) {
      return reinterpret_cast<uint2*>(matrix.Near(Fragment::Row(half), in_groups) + i * kSide +
                                      8 * group);
    };
    const auto is_inside = [&](int i, int group, int half) {
      return panel.Contains(Fragment::Row(half), i * kSide + 8 * group + in_groups);
    };
#pragma unroll
    for (int i = 0; i < kTiling.width; ++i) {
      uint2 by[kGroups / 2][2] = {};
      ForEachPair([&](int group, int half) {
        if (group % 2 == 0 && slopes && is_inside(i, group, half))
          by[group / 2][half] = __ldcs(place_in(slopes, i, group, half));
      });
      const Operand rounded = sums[i].Rounded();
      ForEachPair([&](int group, int half) {
        if (group % 2 != 0) return;
        const uint32_t left = rounded.pairs[group][half];
        const uint32_t right = rounded.pairs[group + 1][half];
        const uint32_t theirs = __shfl_xor_sync(kWholeWarp, odd ? left : right, 1);
        uint2 four = odd ? uint2{theirs, right} : uint2{left, theirs};
        if (const uint2 mine = by[group / 2][half]; slopes)
          four = {MultiplyPairs(four.x, mine.x), MultiplyPairs(four.y, mine.y)};
        if (is_inside(i, group, half)) __stcs(place_in(panel, i, group, half), four);
      });
    }
  }

 private:
  // Which tile of the strip's rows is the team's.
  __device__ int Owner() const { return kTiling.paired ? 0 : team_; }
  __device__ unsigned OwnStage() const { return shared_.own_ring.Stage(own_use_); }

  Layout& shared_;
  int team_;
  Task task_;
  unsigned own_use_;
  unsigned origin_;
  unsigned begin_;
  unsigned end_;
  RowMask mask_;
};

}  // namespace reel::internal
