// What the loops of the loss on tensor cores share. They keep every score on chip.
//
// Each team of a block owns 64 rows of one matrix, and together they own a group. The block sweeps
// the other matrix past them a tile at a time: a team scores the tile, turns the scores into
// weights, and adds the weighted tile to its sums. Bound by the tensor cores, and at a width of 64
// by the exponentials.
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
  // The tiles [begin, end) that a block sweeps past one group, and the slot for its sums.
  struct Part {
    int group;
    int begin;
    int end;
    int slot;
  };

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

  // Calls `visit(part)` for each group that this block has a share of.
  template <typename Visit>
  __device__ void ForEachPart(const Visit& visit) const {
    const auto block = static_cast<int>(blockIdx.x);
    const int begin = block * share_;
    const int end = std::min(begin + share_, groups_ * tiles_);
    for (int group = begin / tiles_; group * tiles_ < end; ++group)
      visit(Part{group, std::max(begin - group * tiles_, 0), std::min(end - group * tiles_, tiles_),
                 block + group});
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

  __device__ void Mask(const std::array<uint64_t, 2>& words, Fragment& scores) const {
    if (hidden.data != nullptr) scores.Mask({words[0], words[1]}, -kInfinity<float>);
  }

  Panel own;
  Panel swept;
  // For each tile and own row, a bit for each pair that is left out. It may be empty.
  Matrix<const int64_t> hidden;
  // So many floats for each tile, which tell the weigher about its rows. There may be none.
  const float* notes;
  int tile_notes;
  int group_rows;
  Shares shares;
  // f32, with a group's rows for each slot.
  Matrix<float> sums;
};

// What a stage holds beside its tile.
template <int kGroupRows>
struct alignas(kVectorBytes) SweepMargin {
  // Of a thread's two rows.
  __device__ std::array<uint64_t, 2> Hidden(int team) const {
    const auto* rows = reinterpret_cast<const uint64_t*>(hidden) + team * kSide;
    return {rows[Fragment::Row(0)], rows[Fragment::Row(1)]};
  }

  int64_t hidden[kGroupRows];
  float notes[2 * kSide];
};

// A team's rows, the first tile of them in registers. That spares shared memory, whose bandwidth is
// just enough for products that read both factors from it.
template <int kTiles>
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

template <int kTiles>
__device__ void StoreSums(const SweepPanels& panels, int slot, const Fragment (&sums)[kTiles]) {
  float* rows = panels.sums[slot * panels.group_rows + Team() * kSide];
#pragma unroll
  for (int i = 0; i < kTiles; ++i) sums[i].Store(rows + i * kSide, kTiles * kSide);
}

// What the sweep over rows needs of a tile of them. The gradient of a row's loss by a score is
// pull * 2^(logit - log_sum), less what the row puts on that item as a target. The pull's size goes
// into the exponent, and its sign is seldom negative.
class alignas(kVectorBytes) Pulls {
 public:
  __device__ static void Set(Pulls* tiles, int64_t row, float pull = 0, float log_sum = 0) {
    Pulls& tile = tiles[row / kSide];
    tile.shifts_[row % kSide] = pull != 0 ? log_sum - __log2f(fabsf(pull)) : kInfinity<float>;
    tile.signs_[row % kSide] = pull < 0 ? -1 : 1;
  }

  // The rows are the columns of `scores`, which times `scale` are logits.
  __device__ void Weigh(float scale, Fragment& scores) const {
    const bool has_negatives = Ballot(signs_[2 * Lane()] + signs_[2 * Lane() + 1] < 2) != 0;
    scores.ForEach(
        [&](float& score, int, int col) { score = Exp2(fmaf(score, scale, -shifts_[col])); });
    if (has_negatives) scores.ForEach([&](float& weight, int, int col) { weight *= signs_[col]; });
  }

 private:
  float shifts_[kSide];
  float signs_[kSide];
};

}  // namespace reel::internal
