// The loop of ranking on tensor cores, which keeps every score on chip.
//
// Each of a block's four teams holds 64 users in registers, and the block sweeps a part of the
// table past them, 64 items at a time. The teams meet once for each 32 KiB, two of them before they
// use their scores and two after, so that some always multiply. Blocks that run together share
// their items in the L2 cache. Bound by the tensor cores, or for one block of users by reading the
// table.
#pragma once

#include <algorithm>

#include "reel/core/internal/kernel.h"
#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/product.cuh"

namespace reel::internal {

// A Ranking as tensor cores read it.
struct RankingPanels {
  RankingPanels OfUsers(RowRange range) const {
    RankingPanels part = *this;
    part.users = users.From(static_cast<int>(range.begin));
    part.users.rows = static_cast<int>(range.size());
    if (offsets != nullptr) part.offsets += range.begin;
    return part;
  }

  Panel users;
  Panel items;
  // Each user's excluded ids, ascending. Null if there are none.
  const int32_t* excluded = nullptr;
  const int64_t* offsets = nullptr;
};

// Walks up the ids that a user leaves out: the excluded ones, and all beyond the table.
class HiddenItems {
 public:
  __device__ HiddenItems(const RankingPanels& panels, int user, int first_item) {
    if (panels.offsets != nullptr && user < panels.users.rows) {
      at_ = panels.excluded + panels.offsets[user];
      end_ = panels.excluded + panels.offsets[user + 1];
      at_ += CountBelow(at_, end_ - at_, first_item);
    }
    Read(panels);
  }

  // These two are about the tile from item `first` on. No tile that has any may be passed over.
  __device__ bool AnyFrom(int first) const { return next_ < first + kSide; }
  __device__ uint64_t TakeBits(const RankingPanels& panels, int first) {
    uint64_t bits = ColumnBits(panels.items.rows - first, kSide);
    for (; AnyFrom(first) && next_ < panels.items.rows; Read(panels))
      bits |= uint64_t{1} << (next_ - first);
    return bits;
  }

 private:
  __device__ void Read(const RankingPanels& panels) {
    next_ = at_ < end_ ? std::min(*at_++, panels.items.rows) : panels.items.rows;
  }

  const int32_t* at_ = nullptr;
  const int32_t* end_ = nullptr;
  int next_ = 0;
};

// A team's users, each `kTiles` tiles wide. Every score comes from Score, so one pair of a user and
// an item has the same bits in any kernel and at any place in a tile.
template <int kTiles>
class TeamUsers {
 public:
  // This thread's halves are the users `upper` and `lower`. Their tiles ascend from `first_item`.
  __device__ TeamUsers(const RankingPanels& panels, int upper, int lower, int first_item)
      : panels_(panels), hidden_{{panels, upper, first_item}, {panels, lower, first_item}} {
#pragma unroll
    for (int i = 0; i < kTiles; ++i) {
      ForEachPair([&](int group, int half) {
        const int user = half == 0 ? upper : lower;
        const int col = i * kSide + Fragment::Col(group);
        rows_[i].pairs[group][half] =
            panels.users.Contains(user, col)
                ? *reinterpret_cast<const uint32_t*>(panels.users.At(user, col))
                : 0;
      });
    }
    BeginProducts(rows_);
  }

  __device__ void Score(const Tile (&items)[kTiles], Fragment& scores) const {
    BeginProducts(scores);
    StartScores(scores, rows_, items);
    FinishProducts(scores);
  }

  // Sets to -inf what is left out of the tile from item `first` on.
  __device__ void Hide(int first, Fragment& scores) {
    if (Ballot(hidden_[0].AnyFrom(first) || hidden_[1].AnyFrom(first)) == 0) return;
    scores.Mask({hidden_[0].TakeBits(panels_, first), hidden_[1].TakeBits(panels_, first)},
                -kInfinity<float>);
    __syncwarp();
  }

 private:
  const RankingPanels& panels_;
  HiddenItems hidden_[2];  // NOLINT(modernize-use-default-member-init): it needs the arguments.
  Operand rows_[kTiles];
};

// Blocks along x take the groups of users, and along y the parts of the table.
class RankingSweep {
 public:
  static constexpr int kThreads = 4 * kTeamThreads;
  static constexpr int kGroupUsers = 4 * kSide;

  // A part has a multiple of `part_step` items, itself a multiple of a tile.
  RankingSweep(const CudaContext& context, const RankingPanels& panels, int64_t part_step)
      : panels_(panels) {
    // More waves of blocks leave less of the last one idle, and each block takes a while to start.
    constexpr int64_t kMostWaves = 16;
    constexpr int64_t kItemsWorthAWave = 256 * kSide;
    const int64_t items = panels.items.rows;
    const int64_t at_once = context.multiprocessors();
    const int64_t waves =
        std::clamp<int64_t>(groups() * items / (at_once * kItemsWorthAWave), 1, kMostWaves);
    const int64_t parts = std::max<int64_t>(waves * at_once / groups(), 1);
    part_items_ = static_cast<int>(RoundUp(CeilDiv(items, parts), part_step));
  }

  Grid grid() const {
    return {groups(), CeilDiv(panels_.items.rows, part_items_), kThreads, sizeof(Ring<1>)};
  }

  // The user of one of this thread's halves, who may lie beyond the last.
  __device__ static int User(int half) {
    return static_cast<int>(blockIdx.x * kGroupUsers + threadIdx.x / kTeamThreads * kSide) +
           Fragment::Row(half);
  }
  // Whether this thread is the one that writes that user's results.
  __device__ bool SpeaksFor(int half) const {
    return Lane() % 4 == 0 && User(half) < panels_.users.rows;
  }

  // The items of this block's part.
  __device__ int begin() const { return static_cast<int>(blockIdx.y) * part_items_; }
  __device__ int end() const {
    return begin() + std::min(part_items_, panels_.items.rows - begin());
  }

  // Calls `use(first item, scores)` for each tile of the part, with -inf for what is left out.
  template <int kTiles, typename Use>
  __device__ void Run(const Use& use) const {
    constexpr int kStageItems = kMostRowTiles / kTiles * kSide;
    auto& ring = DynamicShared<Ring<kTiles>>();
    const int count = end() - begin();
    const auto slot_of = [&](unsigned done) -> auto& {
      return ring[done / kSide % std::size(ring)];
    };
    const bool loads = Team() < kLoaders / kTeamThreads;
    const auto start_stage = [&](int first) {
#pragma unroll
      for (int ahead = 0; ahead < kStageItems; ahead += kSide) {
        if (const int at = first + ahead; loads && at < count)
          StartLoadTiles<kLoaders>(slot_of(at), panels_.items.From(begin() + at));
      }
      CommitLoads();
    };
    // After it, the stage from `first` on is there, and the one before it is being replaced.
    const auto advance_to = [&](int first) {
      AwaitLoads<kThreads, kStages - 2>();
      start_stage(first + (kStages - 1) * kStageItems);
    };

    for (int stage = 0; stage < kStages - 1; ++stage) start_stage(stage * kStageItems);
    TeamUsers<kTiles> users(panels_, User(0), User(1), begin());
    advance_to(0);
    Fragment scores = {};
#pragma unroll 1
    for (int done = 0; done < count; done += kSide) {
      users.Score(slot_of(done), scores);
      const bool ends_stage = (done + kSide) % kStageItems == 0;
      if (ends_stage && loads) advance_to(done + kSide);
      users.Hide(begin() + done, scores);
      use(begin() + done, scores);
      if (ends_stage && !loads) advance_to(done + kSide);
    }
  }

 private:
  static constexpr int kStages = 3;
  // The first two teams do the loading, while the others multiply.
  static constexpr int kLoaders = 2 * kTeamThreads;

  // A stage holds as much as the widest rows need.
  template <int kTiles>
  using Ring = Tile[kStages * kMostRowTiles / kTiles][kTiles];

  int64_t groups() const { return CeilDiv(panels_.users.rows, kGroupUsers); }

  RankingPanels panels_;
  int part_items_ = 0;
};

}  // namespace reel::internal
