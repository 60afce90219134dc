// A block takes one user's row of scores. Bound by reading the tile once; selection adds a
// reduction for each item that it picks.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/ranking/ranking_kernels.h"

namespace reel::internal {
namespace {

__global__ void MaskKernel(SegmentsView segments, const int32_t* ids, int64_t first_user,
                           Matrix<float> scores) {
  const RowRange range = segments.Sequence(first_user + blockIdx.x);
  for (int64_t i = range.begin + threadIdx.x; i < range.end; i += blockDim.x) {
    if (ids[i] >= 0 && ids[i] < scores.cols) scores[blockIdx.x][ids[i]] = -kInfinity<float>;
  }
}

__global__ void RankKernel(Matrix<float> scores, const int32_t* targets, int32_t* ranks) {
  const float* row = scores[blockIdx.x];
  const float own = ScoreOf(targets[blockIdx.x], row, scores.cols);
  int32_t rank = 0;
  for (int64_t item = threadIdx.x; item < scores.cols; item += blockDim.x) {
    rank += row[item] < own ? 0 : 1;
  }
  rank = BlockReduce(rank, Plus());
  if (threadIdx.x == 0) ranks[blockIdx.x] = IsRankable(own) ? rank : kUnranked;
}

// Each thread offers the best of its share of the row. Only the one whose offer was taken looks
// again.
__global__ void SelectKernel(Matrix<float> scores, Matrix<int32_t> ids, Matrix<float> values) {
  float* row = scores[blockIdx.x];
  const auto better = [](Candidate a, Candidate b) { return b.Beats(a) ? b : a; };
  const auto best_of_share = [&] {
    Candidate best;
    for (int64_t item = threadIdx.x; item < scores.cols; item += blockDim.x) {
      best = better(best, {row[item], static_cast<int32_t>(item)});
    }
    return best;
  };
  Candidate offer = best_of_share();
  for (int64_t place = 0; place < ids.cols; ++place) {
    const Candidate winner = BlockReduce(offer, better);
    if (threadIdx.x == 0) {
      ids[blockIdx.x][place] = winner.id;
      values[blockIdx.x][place] = winner.score;
    }
    if (winner.id >= 0 && winner.id == offer.id) {
      row[winner.id] = -kInfinity<float>;
      offer = best_of_share();
    }
  }
}

}  // namespace

void MaskScores(CudaContext& context, const Jagged& excluded, int64_t first_user,
                Matrix<float> scores) {
  Launch(context, MaskKernel, {.x = scores.rows}, SegmentsView(excluded.segments()),
         excluded.values().data<int32_t>(), first_user, scores);
}

void CountRanks(CudaContext& context, Matrix<float> scores, const int32_t* targets,
                int32_t* ranks) {
  Launch(context, RankKernel, {.x = scores.rows}, scores, targets, ranks);
}

void SelectBest(CudaContext& context, Matrix<float> scores, const TopItems& best) {
  Launch(context, SelectKernel, {.x = scores.rows}, scores, Matrix<int32_t>(best.ids),
         Matrix<float>(best.scores));
}

}  // namespace reel::internal
