// The loop of the loss on tensor cores, which keeps every score on chip.
//
// A block of two teams owns a group of 128 rows of one matrix, and sweeps the other past them a
// tile at a time: it scores the tile, turns the scores into weights, and adds the weighted tile to
// its sums. The teams run half a turn apart, so that one weighs while the other multiplies. Bound
// by the tensor cores, and at a width of 64 by the exponentials.
#pragma once

#include <array>

#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/activations.cuh"
#include "reel/ops/internal/mma/product.cuh"
#include "reel/ops/loss/loss_kernels.h"

namespace reel::internal {

constexpr int kSweepTeams = kLossGroupRows / mma::kSide;
constexpr int kSweepThreads = kSweepTeams * mma::kTeamThreads;

// The pairs of a group and a tile, in that order, cut into equal shares for as many blocks as run
// at once. A block leaves its sums for a group in a slot, and a second launch adds those up.
class Shares {
 public:
  Shares(int64_t own_rows, int64_t swept_rows, int64_t blocks)
      : groups_(CeilDiv(own_rows, kLossGroupRows)), tiles_(CeilDiv(swept_rows, mma::kSide)) {
    constexpr int64_t kLeastShare = 4;
    share_ = std::max(CeilDiv(groups_ * tiles_, blocks), kLeastShare);
    // Blocks that keep to the bounds of groups fill fewer slots, and want the same tiles together.
    const int64_t even =
        share_ > tiles_ ? RoundUp(share_, tiles_) : CeilDiv(tiles_, tiles_ / share_);
    if (even <= share_ + share_ / 20) share_ = even;
  }

  int64_t blocks() const { return CeilDiv(groups_ * tiles_, share_); }
  int64_t slots() const { return blocks() + groups_; }

  // Calls `visit(first row of the group, first tile, end tile, first row of the slot)`.
  template <typename Visit>
  __device__ void ForEachPart(const Visit& visit) const {
    const int64_t begin = blockIdx.x * share_;
    const int64_t end = std::min(begin + share_, groups_ * tiles_);
    for (int64_t group = begin / tiles_; group * tiles_ < end; ++group) {
      visit(static_cast<int>(group * kLossGroupRows),
            static_cast<int>(std::max<int64_t>(begin - group * tiles_, 0)),
            static_cast<int>(std::min(end - group * tiles_, tiles_)),
            (blockIdx.x + group) * kLossGroupRows);
    }
  }

  __device__ int FirstSlot(int64_t row) const { return SlotOf(row / kLossGroupRows, 0); }
  __device__ int EndSlot(int64_t row) const { return SlotOf(row / kLossGroupRows, tiles_ - 1) + 1; }
  __device__ static int64_t RowInSlot(int slot, int64_t row) {
    return int64_t{slot} * kLossGroupRows + row % kLossGroupRows;
  }

 private:
  __device__ int SlotOf(int64_t group, int64_t tile) const {
    return static_cast<int>((group * tiles_ + tile) / share_ + group);
  }

  int64_t groups_;
  int64_t tiles_;
  int64_t share_ = 0;
};

// What a sweep reads and writes.
struct SweepPanels {
  mma::Panel own;
  mma::Panel swept;
  // For each tile and own row, a bit for each pair that is left out. It may be empty.
  Matrix<const int64_t> hidden;
  Shares shares;
  // f32, with a group's rows for each slot.
  Matrix<float> sums;
};

template <int kTiles>
struct Sweep {
  static constexpr int kStages = kTiles <= 2 ? 4 : 3;
  static constexpr int kResident = kTiles == 1 ? 2 : 1;
  using Sums = mma::Fragment[kTiles];

  struct Shared {
    mma::Tile own[kSweepTeams][kTiles];
    mma::Tile swept[kStages][kTiles];
    uint64_t hidden[kStages][kLossGroupRows];
  };

  __device__ static int StageOf(int tile) { return static_cast<unsigned>(tile) % kStages; }

  // Sweeps tiles [begin, end) past the group that starts at row `first`. `load(tile)` may start
  // loads of its own. `weigh(tile, scores, sums)` gets -inf for the pairs that are left out.
  template <typename Load, typename Weigh>
  __device__ static void Run(const SweepPanels& panels, Shared& shared, int first, int begin,
                             int end, int64_t slot_row, const Load& load, const Weigh& weigh) {
    const int team = mma::Team();
    const auto start = [&](int tile) {
      if (tile < end) {
        StartLoad(panels, shared, first, tile);
        load(tile);
      }
      mma::CommitLoads();
    };
    // After it, `tile` is there, the one before it still is, and the one before that is replaced.
    const auto advance_to = [&](int tile) {
      mma::AwaitLoads<kSweepThreads, kStages - 3>();
      start(tile + kStages - 2);
    };

    mma::AwaitLoads<kSweepThreads>();  // the previous part may still be reading
#pragma unroll
    for (int i = 0; i < kSweepTeams; ++i)
      mma::StartLoad<kSweepThreads>(shared.own[i], panels.own.From(first + i * mma::kSide));
    for (int ahead = 0; ahead < kStages - 2; ++ahead) start(begin + ahead);
    advance_to(begin);

    OwnRows own(shared.own[team]);
    Sums sums = {};
    mma::Fragment scores;
    own.StartScores(scores, shared.swept[StageOf(begin)]);
    mma::FinishProducts(scores);
    for (int tile = begin; tile < end; ++tile) {
      if (team == 1) advance_to(tile + 1);
      if (panels.hidden.data != nullptr) {
        const uint64_t* rows = shared.hidden[StageOf(tile)] + team * mma::kSide;
        scores.Mask({rows[mma::Fragment::Row(0)], rows[mma::Fragment::Row(1)]}, -kInfinity<float>);
      }
      weigh(tile, scores, sums);
      mma::Operand weights = scores.Rounded();
      if (team == 0) advance_to(tile + 1);
      mma::BeginProducts(sums, weights);
      mma::StartWeightedSums(sums, weights, shared.swept[StageOf(tile)]);
      // The last turn scores its own tile again: a branch here would make the products wait.
      own.StartScores(scores, shared.swept[StageOf(std::min(tile + 1, end - 1))]);
      mma::FinishProducts(sums, scores);
    }

    float* slot = panels.sums[slot_row + team * mma::kSide];
#pragma unroll
    for (int i = 0; i < kTiles; ++i) sums[i].Store(slot + i * mma::kSide, kTiles * mma::kSide);
  }

 private:
  // A team's rows, in registers if there is room. That spares shared memory, whose bandwidth is
  // just enough for products that read both factors from it.
  class OwnRows {
   public:
    __device__ explicit OwnRows(const mma::Tile (&tiles)[kTiles]) : tiles_(tiles) {
      if constexpr (kInRegisters) {
#pragma unroll
        for (int i = 0; i < kTiles; ++i) operands_[i] = tiles[i].AsOperand();
        mma::BeginProducts(operands_);
      } else {
        mma::BeginProducts();
      }
    }

    __device__ void StartScores(mma::Fragment& scores, const mma::Tile (&swept)[kTiles]) const {
      if constexpr (kInRegisters) {
        mma::StartScores(scores, operands_, swept);
      } else {
        mma::StartScores(scores, tiles_, swept);
      }
    }

   private:
    static constexpr bool kInRegisters = kTiles <= 2;

    const mma::Tile (&tiles_)[kTiles];
    mma::Operand operands_[kTiles];
  };

  __device__ static void StartLoad(const SweepPanels& panels, Shared& shared, int first, int tile) {
    mma::StartLoad<kSweepThreads>(shared.swept[StageOf(tile)],
                                  panels.swept.From(tile * mma::kSide));
    const int row = 2 * static_cast<int>(threadIdx.x);
    if (panels.hidden.data != nullptr && row < kLossGroupRows)
      mma::StartCopy(&shared.hidden[StageOf(tile)][row], panels.hidden[tile] + first + row);
  }
};

// Calls `body.operator()<tiles>()` with the number of tiles that hold a row of `dim` values.
template <typename Body>
void WithRowTiles(int64_t dim, const Body& body) {
  if (dim <= mma::kSide) {
    body.template operator()<1>();
  } else if (dim <= 2 * mma::kSide) {
    body.template operator()<2>();
  } else {
    body.template operator()<kWidestSweptLoss / mma::kSide>();
  }
}

// Lays out a sweep of `swept` past `own`. `scratch` receives the memory of its slots.
template <int kTiles>
SweepPanels PlanSweep(const CudaContext& context, const Tensor& own, const Tensor& swept,
                      const Tensor& hidden, Tensor& scratch) {
  const Shares shares(own.rows(), swept.rows(),
                      context.multiprocessors() * Sweep<kTiles>::kResident);
  scratch = own.EmptyLike({shares.slots() * kLossGroupRows, kTiles * mma::kSide}, DType::kF32);
  return {mma::Panel::Of(own), mma::Panel::Of(swept), Matrix<const int64_t>(hidden), shares,
          Matrix<float>(scratch)};
}

// What the sweep over rows needs of each one. The gradient of its loss by a score is
// pull * 2^(logit - log_sum), less what the row puts on that item as a target.
struct alignas(8) RowTerms {
  float log_sum;
  float pull;
};

}  // namespace reel::internal
