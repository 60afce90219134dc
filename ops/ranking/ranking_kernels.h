#pragma once

#include "reel/core/internal/segments_view.h"
#include "reel/ops/ranking/ranking.h"

namespace reel::internal {

// Each kernel takes a tile of scores [users, items] and the same rows of its other tensors.

// Sets to -inf the scores of the ids in `excluded`, from its sequence `first_user` on.
void MaskScores(CpuContext& context, const Jagged& excluded, int64_t first_user,
                Matrix<float> scores);
void MaskScores(CudaContext& context, const Jagged& excluded, int64_t first_user,
                Matrix<float> scores);

void CountRanks(CpuContext& context, Matrix<float> scores, const int32_t* targets, int32_t* ranks);
void CountRanks(CudaContext& context, Matrix<float> scores, const int32_t* targets, int32_t* ranks);

// May overwrite the scores.
void SelectBest(CpuContext& context, Matrix<float> scores, const TopItems& best);
void SelectBest(CudaContext& context, Matrix<float> scores, const TopItems& best);

// Neither masked nor NaN.
REEL_HOST_DEVICE inline bool IsRankable(float score) { return score > -kInfinity<float>; }

// The score of `target` in one row, or -inf if it is no item.
REEL_HOST_DEVICE inline float ScoreOf(int32_t target, const float* scores, int64_t items) {
  return target >= 0 && target < items ? scores[target] : -kInfinity<float>;
}

// An item with its score. The default stands for none, and loses to every rankable one.
struct Candidate {
  REEL_HOST_DEVICE bool Beats(const Candidate& other) const {
    return score > other.score || (score == other.score && id < other.id);
  }

  float score = -kInfinity<float>;
  int32_t id = -1;
};

}  // namespace reel::internal
