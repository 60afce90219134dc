// A block takes one user's row of a tile. Bound by reading it: once for a rank, and for the best
// items twice, or a few times if they are many.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/block_sort.cuh"
#include "reel/ops/ranking/ranking_kernels.h"

namespace reel::internal {
namespace {

__global__ void RankKernel(ScoreTile tile, RankTally tally) {
  const float* scores = tile.scores[blockIdx.x];
  const float own = tally.TargetScore(tile, blockIdx.x);
  int32_t rivals = 0;
  for (int64_t col = threadIdx.x; col < tile.scores.cols; col += blockDim.x) {
    rivals += scores[col] < own ? 0 : 1;
  }
  rivals = BlockReduce(rivals, Plus());
  if (threadIdx.x == 0) tally.Add(tile, blockIdx.x, own, rivals);
}

// A list of candidates for each block.
struct Lists {
  explicit Lists(const TopItems& lists) : ids(lists.ids), scores(lists.scores) {}

  __device__ int64_t size() const { return ids.cols; }
  __device__ Candidate At(int64_t place) const {
    return {scores[blockIdx.x][place], ids[blockIdx.x][place]};
  }
  __device__ void Set(int64_t place, Candidate item) const {
    ids[blockIdx.x][place] = item.id;
    scores[blockIdx.x][place] = item.score;
  }

  Matrix<int32_t> ids;
  Matrix<float> scores;
};

// Greater for the one of two rankable candidates that beats the other.
__device__ uint64_t KeyOf(Candidate item) {
  constexpr uint32_t kSign = 1U << 31;
  const uint32_t bits = __float_as_uint(item.score + 0.0F);  // which makes -0 into 0
  return uint64_t{bits < kSign ? bits | kSign : ~bits} << 32 | ~static_cast<uint32_t>(item.id);
}

// Selects among a row of a tile and a list, either of which may be empty.
class SelectBlock {
 public:
  SelectBlock(const ScoreTile& tile, const TopItems& listed, const TopItems& best)
      : tile_(tile), listed_(listed), best_(best) {}

  __device__ void operator()() const {
    if (best_.size() > kBlockThreads || !TryAtOnce()) SortFrom(LeastKey());
  }

 private:
  static constexpr int kMostFinalists = 1024;

  template <int kBatch, typename At, typename Visit>
  __device__ static void ForEachOfShare(int64_t count, const At& at, const Visit& visit) {
    ForEachLoaded<kBatch>(
        0, static_cast<int>(CeilDiv(count - threadIdx.x, kBlockThreads)),
        [&](int i) { return at(static_cast<int32_t>(i * kBlockThreads + threadIdx.x)); },
        [&](int /*i*/, Candidate item) { visit(item); });
  }

  // Calls `visit(candidate)` for this thread's share of them.
  template <typename Visit>
  __device__ void ForEachOfShare(const Visit& visit) const {
    const auto in_tile = [&](int32_t col) {
      return Candidate{tile_.scores[blockIdx.x][col], tile_.first_item + col};
    };
    ForEachOfShare<8>(tile_.scores.cols, in_tile, visit);
    ForEachOfShare<4>(listed_.size(), [&](int32_t place) { return listed_.At(place); }, visit);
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

  // Each thread offers the best of its share. No winner is worse than the k-th best offer, and few
  // items are as good. They are collected in any order, and each counts its way to its place. It
  // fails if there are too many.
  __device__ bool TryAtOnce() const {
    alignas(sizeof(Candidate)) __shared__ char storage[(1 + kMostFinalists) * sizeof(Candidate)];
    __shared__ int count;
    Candidate& bar = *reinterpret_cast<Candidate*>(storage);
    Candidate* finalists = &bar + 1;
    const auto thread = static_cast<int>(threadIdx.x);
    const auto k = static_cast<int>(best_.size());
    Candidate offer;
    ForEachOfShare([&](Candidate item) { offer = item.Beats(offer) ? item : offer; });
    finalists[thread] = offer;
    if (thread == 0) {
      bar = {};
      count = 0;
    }
    __syncthreads();
    if (offer.id >= 0 && CountBetter(finalists, kBlockThreads, offer) == k - 1) bar = offer;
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
      if (place < k) best_.Set(place, finalists[i]);
    }
    if (thread >= count && thread < k) best_.Set(thread, {});
    return true;
  }

  // A key that the winners reach and no other candidate does. Each pass settles a byte of it, with
  // a thread for each value that the byte can have.
  __device__ uint64_t LeastKey() const {
    static_assert(kBlockThreads == 1 << 8);
    __shared__ int counts[kBlockThreads];
    __shared__ struct {
      uint64_t key;
      // Among the candidates whose keys start like that one.
      int64_t wanted;
      bool wants_all;
    } found;
    uint64_t key = 0;
    int64_t wanted = best_.size();
    for (int shift = 56;; shift -= 8) {
      counts[threadIdx.x] = 0;
      __syncthreads();
      ForEachOfShare([&](Candidate item) {
        const uint64_t rest = (KeyOf(item) ^ key) >> shift;
        if (IsRankable(item.score) && rest < kBlockThreads) atomicAdd(&counts[rest], 1);
      });
      __syncthreads();
      int64_t left = wanted;
      for (unsigned byte = threadIdx.x + 1; byte < kBlockThreads; ++byte) left -= counts[byte];
      if (left > 0 && (left <= counts[threadIdx.x] || threadIdx.x == 0))
        found = {key | uint64_t{threadIdx.x} << shift, left, left >= counts[threadIdx.x]};
      __syncthreads();
      if (found.wants_all || shift == 0) return found.key;
      key = found.key;
      wanted = found.wanted;
    }
  }

  __device__ void SortFrom(uint64_t least_key) const {
    __shared__ int count;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    ForEachOfShare([&](Candidate item) {
      if (IsRankable(item.score) && KeyOf(item) >= least_key) best_.Set(atomicAdd(&count, 1), item);
    });
    __syncthreads();
    for (int64_t place = count + threadIdx.x; place < best_.size(); place += kBlockThreads)
      best_.Set(place, {});
    SortInBlock(count, [&](int64_t i, int64_t j) {
      const Candidate first = best_.At(i);
      const Candidate second = best_.At(j);
      if (!second.Beats(first)) return;
      best_.Set(i, second);
      best_.Set(j, first);
    });
  }

  ScoreTile tile_;
  Lists listed_;
  Lists best_;
};

}  // namespace

template void ForEachIndex(CudaContext&, int64_t, const TargetShifter&);

void ShiftScores(CudaContext& context, const Shifter& shifter, const ScoreTile& tile) {
  ForEachBlock(context, {.x = tile.scores.rows}, [=] __device__() {
    const RowRange range = shifter.segments.Sequence(tile.first_user + blockIdx.x);
    for (int64_t i = range.begin + threadIdx.x; i < range.end; i += blockDim.x)
      shifter.Apply(tile, blockIdx.x, i);
  });
}

void CountRanks(CudaContext& context, const ScoreTile& tile, const RankTally& tally) {
  Launch(context, RankKernel, {.x = tile.scores.rows}, tile, tally);
}

void SelectBest(CudaContext& context, const ScoreTile& tile, const TopItems& best) {
  const TopItems earlier = tile.first_item > 0
                               ? TopItems{best.ids.Clone(), best.scores.Clone()}
                               : TopItems{best.ids.Columns(0, 0), best.scores.Columns(0, 0)};
  ForEachBlock(context, {.x = tile.scores.rows}, SelectBlock(tile, earlier, best));
}

void SelectBest(CudaContext& context, const TopItems& listed, const TopItems& best) {
  const ScoreTile none = {Matrix<float>(listed.scores.Columns(0, 0))};
  ForEachBlock(context, {.x = best.ids.rows()}, SelectBlock(none, listed, best));
}

}  // namespace reel::internal
