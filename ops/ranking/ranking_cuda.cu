// A block takes one user's row of scores. Bound by reading the tile once.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/ranking/ranking_kernels.h"

namespace reel::internal {
namespace {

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

// Each thread offers the best of its share of the row.
class SelectBlock {
 public:
  SelectBlock(Matrix<float> scores, const TopItems& best)
      : scores_(scores), ids_(best.ids), values_(best.scores) {}

  __device__ void operator()() const {
    const Candidate offer = BestOfShare();
    if (ids_.cols > kBlockThreads || !TryAtOnce(offer)) OneByOne(offer);
  }

 private:
  static constexpr int kMostFinalists = 1024;

  template <typename Visit>
  __device__ void ForEachOfShare(const Visit& visit) const {
    const auto id_of = [](int i) { return static_cast<int32_t>(i * kBlockThreads + threadIdx.x); };
    ForEachLoaded<8>(
        0, static_cast<int>(CeilDiv(scores_.cols - threadIdx.x, kBlockThreads)),
        [&](int i) { return scores_[blockIdx.x][id_of(i)]; },
        [&](int i, float score) { visit(Candidate{score, id_of(i)}); });
  }

  __device__ Candidate BestOfShare() const {
    Candidate best;
    ForEachOfShare([&](Candidate item) { best = item.Beats(best) ? item : best; });
    return best;
  }

  __device__ void Award(int64_t place, Candidate winner) const {
    ids_[blockIdx.x][place] = winner.id;
    values_[blockIdx.x][place] = winner.score;
  }

  __device__ static int CountBetter(const Candidate* rivals, int count, Candidate own) {
    int better = 0;
#pragma unroll 8
    for (int i = 0; i < count; ++i) {
      // Candidate::Beats, without its branches.
      const Candidate rival = rivals[i];
      const int wins_tie = rival.id < own.id ? 1 : 0;
      const int wins = rival.score > own.score ? 1 : 0;
      better += rival.score == own.score ? wins_tie : wins;
    }
    return better;
  }

  // No winner is worse than the k-th best offer, and few items are as good. They are collected in
  // any order, and each counts its way to its place. It fails if there are too many.
  __device__ bool TryAtOnce(Candidate offer) const {
    alignas(sizeof(Candidate)) __shared__ char storage[(1 + kMostFinalists) * sizeof(Candidate)];
    __shared__ int count;
    Candidate& bar = *reinterpret_cast<Candidate*>(storage);
    Candidate* finalists = &bar + 1;
    const auto thread = static_cast<int>(threadIdx.x);
    finalists[thread] = offer;
    if (thread == 0) {
      bar = {};
      count = 0;
    }
    __syncthreads();
    if (offer.id >= 0 && CountBetter(finalists, kBlockThreads, offer) == ids_.cols - 1) bar = offer;
    __syncthreads();
    if (const Candidate least = bar; !least.Beats(offer)) {
      ForEachOfShare([&](Candidate item) {
        if (!IsRankable(item.score) || least.Beats(item)) return;
        if (const int place = atomicAdd(&count, 1); place < kMostFinalists) finalists[place] = item;
      });
    }
    __syncthreads();
    if (count > kMostFinalists) return false;
    for (int i = thread; i < count; i += kBlockThreads) {
      const int place = CountBetter(finalists, count, finalists[i]);
      if (place < ids_.cols) Award(place, finalists[i]);
    }
    if (thread >= count && thread < ids_.cols) Award(thread, {});
    return true;
  }

  // Only the thread whose offer was taken looks again.
  __device__ void OneByOne(Candidate offer) const {
    for (int64_t place = 0; place < ids_.cols; ++place) {
      const Candidate winner =
          BlockReduce(offer, [](Candidate a, Candidate b) { return b.Beats(a) ? b : a; });
      if (threadIdx.x == 0) Award(place, winner);
      if (winner.id >= 0 && winner.id == offer.id) {
        scores_[blockIdx.x][winner.id] = -kInfinity<float>;
        offer = BestOfShare();
      }
    }
  }

  Matrix<float> scores_;
  Matrix<int32_t> ids_;
  Matrix<float> values_;
};

}  // namespace

void MaskScores(CudaContext& context, const Jagged& excluded, int64_t first_user,
                Matrix<float> scores) {
  const SegmentsView segments(excluded.segments());
  const int32_t* ids = excluded.values().data<int32_t>();
  ForEachBlock(context, {.x = scores.rows}, [=] __device__() {
    const RowRange range = segments.Sequence(first_user + blockIdx.x);
    for (int64_t i = range.begin + threadIdx.x; i < range.end; i += blockDim.x) {
      if (ids[i] >= 0 && ids[i] < scores.cols) scores[blockIdx.x][ids[i]] = -kInfinity<float>;
    }
  });
}

void CountRanks(CudaContext& context, Matrix<float> scores, const int32_t* targets,
                int32_t* ranks) {
  Launch(context, RankKernel, {.x = scores.rows}, scores, targets, ranks);
}

void SelectBest(CudaContext& context, Matrix<float> scores, const TopItems& best) {
  ForEachBlock(context, {.x = scores.rows}, SelectBlock(scores, best));
}

}  // namespace reel::internal
