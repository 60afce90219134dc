// The loop of the loss on tensor cores, which keeps every score on chip.
//
// Each team of a block owns 64 rows of one matrix, and together they own a group. The block sweeps
// the other matrix past them a tile at a time: a team scores the tile, turns the scores into
// weights, and adds the weighted tile to its sums. The teams meet once a tile, each at another
// point of its turn, so that some weigh while another multiplies. Bound by the tensor cores, and at
// a width of 64 by the exponentials.
#pragma once

#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/activations.cuh"
#include "reel/ops/internal/mma/product.cuh"
#include "reel/ops/loss/loss_kernels.h"

namespace reel::internal {

// The pairs of a group and a tile, in that order, cut into equal shares for as many blocks as run
// at once. A block leaves its sums for a group in a slot, and a second launch adds those up.
class Shares {
 public:
  Shares(int64_t groups, int64_t tiles, int64_t blocks)
      : groups_(static_cast<int>(groups)), tiles_(static_cast<int>(tiles)) {
    constexpr int64_t kLeastShare = 4;
    const int64_t share = std::max(CeilDiv(groups * tiles, blocks), kLeastShare);
    // Blocks that keep to the bounds of groups fill fewer slots, and want the same tiles together.
    const int64_t even = share > tiles ? RoundUp(share, tiles) : CeilDiv(tiles, tiles / share);
    share_ = static_cast<int>(even <= share + share / 20 ? even : share);
  }

  int64_t blocks() const { return CeilDiv(int64_t{groups_} * tiles_, share_); }
  int64_t slots() const { return blocks() + groups_; }

  // Calls `visit(group, first tile, end tile, slot)` for each group that this block has a share of.
  template <typename Visit>
  __device__ void ForEachPart(const Visit& visit) const {
    const auto block = static_cast<int>(blockIdx.x);
    const int begin = block * share_;
    const int end = std::min(begin + share_, groups_ * tiles_);
    for (int group = begin / tiles_; group * tiles_ < end; ++group)
      visit(group, std::max(begin - group * tiles_, 0), std::min(end - group * tiles_, tiles_),
            block + group);
  }

  __device__ int FirstSlot(int group) const { return group * tiles_ / share_ + group; }
  __device__ int EndSlot(int group) const {
    return ((group + 1) * tiles_ - 1) / share_ + group + 1;
  }

 private:
  int groups_;
  int tiles_;
  int share_ = 0;
};

// What a sweep reads and writes.
struct SweepPanels {
  // Calls `use(load(row of sums))` for each slot that has sums for own row `row`, in order.
  template <int kBatch, typename Load, typename Use>
  __device__ void ForEachSlotOf(int row, const Load& load, const Use& use) const {
    const int group = row / group_rows;
    ForEachLoaded<kBatch>(
        shares.FirstSlot(group), shares.EndSlot(group),
        [&](int slot) { return load(row + (slot - group) * group_rows); },
        [&](int /*slot*/, const auto& loaded) { use(loaded); });
  }

  Panel own;
  Panel swept;
  // For each tile and own row, a bit for each pair that is left out. It may be empty.
  Matrix<const int64_t> hidden;
  int group_rows;
  Shares shares;
  // f32, with a group's rows for each slot.
  Matrix<float> sums;
};

template <int kTiles>
struct Sweep {
  // As many as registers allow.
  static constexpr int kTeams = kTiles == 2 ? 3 : 2;
  static constexpr int kThreads = kTeams * kTeamThreads;
  static constexpr int kGroupRows = kTeams * kSide;
  // The first two teams do the loading.
  static constexpr int kLoaders = 2 * kTeamThreads;
  static constexpr int kStages = kTiles == 1 ? 4 : 3;
  static constexpr int kResident = kTiles == 1 ? 2 : 1;
  using Sums = Fragment[kTiles];

  struct Shared {
    Tile own[kTeams][kTiles];
    Tile swept[kStages][kTiles];
    uint64_t hidden[kStages][kGroupRows];
  };

  __device__ static int StageOf(int tile) { return static_cast<unsigned>(tile) % kStages; }

  // Sweeps tiles [begin, end) past a group. `load(tile)` may start loads of its own.
  // `weigh(tile, scores, sums)` gets -inf for the pairs that are left out, and returns an Operand.
  template <typename Load, typename Weigh>
  __device__ static void Run(const SweepPanels& panels, Shared& shared, int group, int begin,
                             int end, int slot, const Load& load, const Weigh& weigh) {
    const int team = Team();
    const int first = group * kGroupRows;
    const bool loads = team < kLoaders / kTeamThreads;
    const auto start = [&](int tile) {
      if (loads && tile < end) {
        StartLoad(panels, shared, first, tile);
        load(tile);
      }
      CommitLoads();
    };
    // After it, `tile` is there, the one before it still is, and the one before that is replaced.
    const auto advance_to = [&](int tile) {
      AwaitLoads<kThreads, kStages - 3>();
      start(tile + kStages - 2);
    };

    AwaitLoads<kThreads>();  // the previous part may still be reading
#pragma unroll
    for (int i = 0; loads && i < kTeams; ++i)
      StartLoadTiles<kLoaders>(shared.own[i], panels.own.From(first + i * kSide));
    for (int ahead = 0; ahead < kStages - 2; ++ahead) start(begin + ahead);
    advance_to(begin);

    const OwnRows own(shared.own[team]);
    Sums sums = {};
    Fragment scores;
    own.StartScores(scores, shared.swept[StageOf(begin)]);
    FinishProducts(scores);
    for (int tile = begin; tile < end; ++tile) {
      if (team == 1) advance_to(tile + 1);
      if (panels.hidden.data != nullptr) {
        const uint64_t* rows = shared.hidden[StageOf(tile)] + team * kSide;
        scores.Mask({rows[Fragment::Row(0)], rows[Fragment::Row(1)]}, -kInfinity<float>);
      }
      if (kTeams > 2 && team == 2) advance_to(tile + 1);
      Operand weights = weigh(tile, scores, sums);
      if (team == 0) advance_to(tile + 1);
      BeginProducts(sums, weights);
      StartWeightedSums(sums, weights, shared.swept[StageOf(tile)]);
      // The last turn scores its own tile again: a branch here would make the products wait.
      own.StartScores(scores, shared.swept[StageOf(std::min(tile + 1, end - 1))]);
      FinishProducts(sums, scores);
    }

    float* rows = panels.sums[slot * kGroupRows + team * kSide];
#pragma unroll
    for (int i = 0; i < kTiles; ++i) sums[i].Store(rows + i * kSide, kTiles * kSide);
  }

 private:
  // A team's rows, the first tile of them in registers. That spares shared memory, whose bandwidth
  // is just enough for products that read both factors from it.
  class OwnRows {
   public:
    __device__ explicit OwnRows(const Tile (&tiles)[kTiles])
        : tiles_(tiles), first_(tiles[0].AsOperand()) {
      BeginProducts(first_);
    }

    __device__ void StartScores(Fragment& scores, const Tile (&swept)[kTiles]) const {
      StartProduct<kTransposed>(scores, first_, swept[0], false);
#pragma unroll
      for (int i = 1; i < kTiles; ++i) StartProduct<kTransposed>(scores, tiles_[i], swept[i]);
    }

   private:
    const Tile (&tiles_)[kTiles];
    Operand first_;
  };

  __device__ static void StartLoad(const SweepPanels& panels, Shared& shared, int first, int tile) {
    StartLoadTiles<kLoaders>(shared.swept[StageOf(tile)], panels.swept.From(tile * kSide));
    const int row = 2 * static_cast<int>(threadIdx.x);
    if (panels.hidden.data != nullptr && row < kGroupRows)
      StartCopy(&shared.hidden[StageOf(tile)][row], panels.hidden[tile] + first + row,
                first + row < panels.own.rows);
  }
};

// Lays out a sweep of `swept` past `own`. `scratch` receives the memory of its slots.
template <int kTiles>
SweepPanels PlanSweep(const CudaContext& context, const Tensor& own, const Tensor& swept,
                      const Tensor& hidden, Tensor& scratch) {
  using Loop = Sweep<kTiles>;
  const Shares shares(CeilDiv(own.rows(), Loop::kGroupRows), CeilDiv(swept.rows(), kSide),
                      context.multiprocessors() * Loop::kResident);
  scratch = own.EmptyLike({shares.slots() * Loop::kGroupRows, kTiles * kSide}, DType::kF32);
  return {Panel(own),       Panel(swept), Matrix<const int64_t>(hidden),
          Loop::kGroupRows, shares,       Matrix<float>(scratch)};
}

// What the sweep over rows needs of each one. The gradient of its loss by a score is
// pull * 2^(logit - log_sum), less what the row puts on that item as a target.
struct alignas(8) RowTerms {
  float log_sum;
  float pull;
};

}  // namespace reel::internal
