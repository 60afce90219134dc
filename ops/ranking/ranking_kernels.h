#pragma once

#include <memory>

#include "reel/core/internal/kernel.h"
#include "reel/ops/ranking/ranking.h"

namespace reel::internal {

// What RankTargets and FindTopItems have in common, once it is checked.
struct Ranking {
  int64_t users() const { return states.rows(); }
  int64_t items() const { return table.rows(); }

  Tensor states;
  Tensor table;
  // What ranking.h calls `seen` and `shifts`.
  Jagged excluded;
  Tensor amounts;
};

// Ids and scores lie side by side, in i32 [2, users, k], so that one copy moves both.
inline TopItems HalvesOf(const Tensor& both) {
  const Shape shape = {both.shape()[1], both.shape()[2]};
  const std::shared_ptr<void> second(both.storage()->memory, both.Rows(1, 2).raw());
  return {both.Rows(0, 1).Reshape(shape), Tensor::Wrap(second, shape, DType::kF32, both.device())};
}

// Uninitialised, for the rows of `like`.
inline TopItems EmptyTopItems(const Tensor& like, int64_t k) {
  return HalvesOf(like.EmptyLike({2, like.rows(), k}, DType::kI32));
}

inline TopItems RowsOf(const TopItems& all, RowRange users) {
  return {all.ids.Rows(users.begin, users.end), all.scores.Rows(users.begin, users.end)};
}

// Neither masked nor NaN.
REEL_HOST_DEVICE inline bool IsRankable(float score) { return score > -kInfinity<float>; }

// An item with its score. The default stands for none, and loses to every rankable one.
struct Candidate {
  REEL_HOST_DEVICE bool Beats(const Candidate& other) const {
    return score > other.score || (score == other.score && id < other.id);
  }

  float score = -kInfinity<float>;
  int32_t id = -1;
};

// The scores of some users for some items. A user's tiles come in the order of their items.
struct ScoreTile {
  // Null if the tile does not have that item.
  REEL_HOST_DEVICE float* Find(int64_t row, int32_t item) const {
    const int64_t col = int64_t{item} - first_item;
    return col >= 0 && col < scores.cols ? scores[row] + col : nullptr;
  }

  Matrix<float> scores;
  int64_t first_user = 0;
  int32_t first_item = 0;
};

// The ranks of all users, as they grow from tile to tile.
struct RankTally {
  // -inf if the target is no item.
  REEL_HOST_DEVICE float TargetScore(const ScoreTile& tile, int64_t row) const {
    const int32_t target = targets[tile.first_user + row];
    if (target < 0 || target >= items) return -kInfinity<float>;
    const float* here = tile.Find(row, target);
    return here != nullptr ? *here : target_scores[tile.first_user + row];
  }

  // `rivals` of the tile's items, the target among them, are not below its `score`.
  REEL_HOST_DEVICE void Add(const ScoreTile& tile, int64_t row, float score, int32_t rivals) const {
    int32_t& rank = ranks[tile.first_user + row];
    const int32_t before = tile.first_item == 0 ? 0 : rank;
    rank = before != kUnranked && IsRankable(score) ? before + rivals : kUnranked;
  }

  int64_t items;
  const int32_t* targets;
  // Read only for a target that lies in another tile.
  const float* target_scores;
  int32_t* ranks;
};

// A ranking's shifts, as kernels read them.
struct Shifter {
  explicit Shifter(const Ranking& ranking)
      : segments(ranking.excluded.segments()),
        ids(ranking.excluded.values().data<int32_t>()),
        amounts(ranking.amounts.data<float>()) {}

  // Applies the one at `place`, if the tile has its item.
  REEL_HOST_DEVICE void Apply(const ScoreTile& tile, int64_t row, int64_t place) const {
    if (float* score = tile.Find(row, ids[place]))
      *score = amounts != nullptr ? *score + amounts[place] : -kInfinity<float>;
  }

  SegmentsView segments;
  const int32_t* ids;
  const float* amounts;
};

void ShiftScores(CpuContext& context, const Shifter& shifter, const ScoreTile& tile);
void ShiftScores(CudaContext& context, const Shifter& shifter, const ScoreTile& tile);

// Adds to each of some users' target scores the amount of its target's shift, if it has one.
struct TargetShifter {
  REEL_HOST_DEVICE void operator()(int64_t place) const {
    const int32_t user = shifter.segments.Owner(place);
    if (users.Contains(user) && shifter.ids[place] == targets[user])
      target_scores[user] += shifter.amounts[place];
  }

  Shifter shifter;
  RowRange users;
  const int32_t* targets;
  float* target_scores;
};

void CountRanks(CpuContext& context, const ScoreTile& tile, const RankTally& tally);
void CountRanks(CudaContext& context, const ScoreTile& tile, const RankTally& tally);

// `best` has a row for each of the tile's. After a first tile, its items compete with the next's.
void SelectBest(CpuContext& context, const ScoreTile& tile, const TopItems& best);
void SelectBest(CudaContext& context, const ScoreTile& tile, const TopItems& best);

// The same among lists of distinct items in any order.
void SelectBest(CudaContext& context, const TopItems& listed, const TopItems& best);

// On any device and in any dtype, from matrix products of a bounded size.
void RankByTiles(const Ranking& ranking, const Tensor& targets, const Tensor& ranks);
void SelectByTiles(const Ranking& ranking, const TopItems& best);

// With scores that stay on chip. They do nothing, and say so, where the shapes do not suit them.
bool TryRankBySweep(CudaContext& context, const Ranking& ranking, const Tensor& targets,
                    const Tensor& ranks);
bool TrySelectBySweep(CudaContext& context, const Ranking& ranking, const TopItems& best);

}  // namespace reel::internal
