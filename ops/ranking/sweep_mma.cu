// Ranks and best items from one sweep, in a time that does not depend on the scores.
//
// For ranks, the targets are scored first, and the sweep counts the scores that are not below them.
//
// For the k best, the sweep keeps only the peak of each span of some hundreds of items. The winners
// lie in the k spans with the highest peaks, the earlier on a tie: each of those has an item that
// beats all items of any other span. So those spans alone are scored again, a tile to a block,
// which is bound by reading them.
#include <cmath>

#include "reel/ops/internal/block_sort.cuh"
#include "reel/ops/ranking/ranking_kernels.h"
#include "reel/ops/ranking/sweep.cuh"

namespace reel::internal {
namespace {

template <int kTiles>
struct RivalCounter {
  __device__ void operator()() const {
    float own[2];
    int32_t rivals[2] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half)
      own[half] =
          *target_scores[std::min<int64_t>(RankingSweep::User(half), target_scores.rows - 1)];
    sweep.Run<kTiles>([&](int /*first*/, Fragment& scores) {
      // In floats, a comparison and a sum take one instruction each, on different units.
      float here[2] = {};
      scores.ForEach(
          [&](float score, int half, int) { here[half] += score < own[half] ? 0 : 1.0F; });
      rivals[0] += static_cast<int32_t>(here[0]);
      rivals[1] += static_cast<int32_t>(here[1]);
    });
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int32_t total = LaneReduce(rivals[half], Plus(), 4);
      if (!sweep.SpeaksFor(half)) continue;
      if (IsRankable(own[half])) {
        atomicAdd(&ranks[RankingSweep::User(half)], total);
      } else {
        ranks[RankingSweep::User(half)] = kUnranked;
      }
    }
  }

  RankingSweep sweep;
  Matrix<const float> target_scores;
  // They start at zero.
  int32_t* ranks;
};

template <int kTiles>
struct PeakFinder {
  __device__ void operator()() const {
    float peak[] = {-kInfinity<float>, -kInfinity<float>};
    int span = sweep.begin() / span_items;
    sweep.Run<kTiles>([&](int first, Fragment& scores) {
      scores.ForEach([&](float score, int half, int) { peak[half] = fmaxf(peak[half], score); });
      if (first + kSide < std::min((span + 1) * span_items, sweep.end())) return;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float highest = RowReduce(peak[half], Maximum());
        if (sweep.SpeaksFor(half)) peaks[RankingSweep::User(half)][span] = highest;
        peak[half] = -kInfinity<float>;
      }
      ++span;
    });
  }

  RankingSweep sweep;
  int span_items;
  // [users, spans].
  Matrix<float> peaks;
};

// A block of one team scores one tile of one span, with the span's user in all of its rows.
template <int kTiles>
struct SpanScorer {
  __device__ void operator()() const {
    auto& tile = DynamicShared<Tile[kTiles]>();
    const int64_t entry = blockIdx.x;
    const auto user = static_cast<int>(blockIdx.x / spans_per_user);
    const int64_t start = int64_t{spans[entry]} * span_items;
    const int offset = static_cast<int>(blockIdx.y) * kSide;
    const int items = panels.items.rows;
    const auto first =
        static_cast<int>(start < 0 ? items : std::min<int64_t>(start + offset, items));
    const int count = std::min(span_items - offset, int{kSide});
    Panel rows = panels.items.From(first);
    rows.rows = std::min(rows.rows, count);
    StartLoadTiles<kTeamThreads>(tile, rows);
    CommitLoads();
    TeamUsers<kTiles> users(panels, user, user, first);
    AwaitLoads<kTeamThreads>();
    Fragment found = {};
    users.Score(tile, found);
    if (WarpRow() > 0) return;
    users.Hide(first, found);
    found.ForEach([&](float score, int half, int col) {
      if (Fragment::Row(half) > 0 || col >= count) return;
      ids[entry * span_items + offset + col] = first + col;
      scores[entry * span_items + offset + col] = score;
    });
  }

  RankingPanels panels;
  const int32_t* spans;
  unsigned spans_per_user;
  int span_items;
  int32_t* ids;
  float* scores;
};

// A block sorts one user's excluded ids, in shared memory if they fit.
struct IdSorter {
  __device__ void operator()() const {
    constexpr int kMostShared = 6144;
    __shared__ int32_t shared[kMostShared];
    const int64_t begin = offsets[blockIdx.x];
    const int64_t count = offsets[blockIdx.x + 1] - begin;
    int32_t* ids = count <= kMostShared ? shared : sorted + begin;
    for (int64_t i = threadIdx.x; i < count; i += kBlockThreads) ids[i] = given[begin + i];
    SortInBlock(count, [&](int64_t i, int64_t j) {
      if (ids[i] > ids[j]) std::swap(ids[i], ids[j]);
    });
    for (int64_t i = threadIdx.x; i < count; i += kBlockThreads) sorted[begin + i] = ids[i];
  }

  const int64_t* offsets;
  const int32_t* given;
  int32_t* sorted;
};

// The items of each user's `spans`, with scores of -inf for those that are left out or do not
// exist.
TopItems ScoreSpans(CudaContext& context, const RankingPanels& panels, const Tensor& spans,
                    int64_t span_items) {
  const int64_t spans_per_user = spans.size() / spans.rows();
  TopItems listed = EmptyTopItems(spans, spans_per_user * span_items);
  WithRowTiles(panels.users.cols, [&]<int kTiles>() {
    ForEachBlock<kTeamThreads>(
        context, {spans.size(), CeilDiv(span_items, kSide), kTeamThreads, sizeof(Tile[kTiles])},
        SpanScorer<kTiles>{panels, spans.data<int32_t>(), static_cast<unsigned>(spans_per_user),
                           static_cast<int>(span_items), listed.ids.data<int32_t>(),
                           listed.scores.data<float>()});
  });
  return listed;
}

// For each of the users of `like`, i32 [users, k]: the spans with the highest peaks, or -1.
Tensor BestSpans(CudaContext& context, const RankingPanels& panels, int64_t span_items,
                 const Tensor& like) {
  const Tensor peaks =
      like.EmptyLike({like.rows(), CeilDiv(panels.items.rows, span_items)}, DType::kF32);
  const RankingSweep sweep(context, panels, span_items);
  WithRowTiles(panels.users.cols, [&]<int kTiles>() {
    ForEachBlock<RankingSweep::kThreads, 1>(
        context, sweep.grid(),
        PeakFinder<kTiles>{sweep, static_cast<int>(span_items), Matrix<float>(peaks)});
  });
  const TopItems best = EmptyTopItems(like, like.cols());
  SelectBest(context, ScoreTile{Matrix<float>(peaks)}, best);
  return best.ids;
}

// `sorted` receives the memory of the excluded ids.
RankingPanels PanelsOf(CudaContext& context, const Ranking& ranking, Tensor& sorted) {
  RankingPanels panels = {Panel(ranking.states), Panel(ranking.table)};
  if (!ranking.excluded.defined()) return panels;
  sorted = ranking.excluded.values().EmptyLike();
  panels.excluded = sorted.data<int32_t>();
  panels.offsets = ranking.excluded.segments().offsets().data<int64_t>();
  ForEachBlock(
      context, {.x = ranking.users()},
      IdSorter{panels.offsets, ranking.excluded.values().data<int32_t>(), sorted.data<int32_t>()});
  return panels;
}

bool SuitsSweep(const Ranking& ranking) {
  // With fewer items or scores, what comes before and after a sweep costs more than a tile does.
  const bool repays = ranking.items() >= 1 << 16 ||
                      (ranking.items() >= 1 << 13 && ranking.users() * ranking.items() >= 1 << 24);
  return repays && ranking.users() > 0 && ranking.states.cols() <= kMostRowTiles * kSide &&
         Panel::Fits(ranking.states) && Panel::Fits(ranking.table);
}

}  // namespace

bool TryRankBySweep(CudaContext& context, const Ranking& ranking, const Tensor& targets,
                    const Tensor& ranks) {
  if (!SuitsSweep(ranking)) return false;
  Tensor sorted;
  const RankingPanels panels = PanelsOf(context, ranking, sorted);
  const TopItems scored = ScoreSpans(context, panels, targets, 1);
  ranks.SetZero();
  const RankingSweep sweep(context, panels, kSide);
  WithRowTiles(panels.users.cols, [&]<int kTiles>() {
    ForEachBlock<RankingSweep::kThreads, 1>(
        context, sweep.grid(),
        RivalCounter<kTiles>{sweep, Matrix<const float>(scored.scores), ranks.data<int32_t>()});
  });
  return true;
}

bool TrySelectBySweep(CudaContext& context, const Ranking& ranking, const TopItems& best) {
  constexpr int64_t kMostScratchBytes = int64_t{256} << 20;
  // Scoring an item again costs about as much as so many scores in a tile.
  constexpr int64_t kRescoringCost = 32;
  constexpr int64_t kLeastItems = 1 << 15;
  const int64_t k = best.ids.cols();
  const int64_t items = ranking.items();
  // Longer spans have fewer peaks to store, and more items to score again.
  const int64_t span_items = RoundUp(1 + std::llround(std::sqrt(items / (8 * k))), kSide);
  const int64_t user_bytes =
      std::max(CeilDiv(items, span_items) * sizeof(float), k * span_items * sizeof(Candidate));
  int64_t at_once = kMostScratchBytes / user_bytes;
  if (at_once > RankingSweep::kGroupUsers) at_once -= at_once % RankingSweep::kGroupUsers;
  if (!SuitsSweep(ranking) || items < std::max(kRescoringCost * k * span_items, kLeastItems) ||
      at_once < std::min<int64_t>(ranking.users(), kSide))
    return false;

  Tensor sorted;
  const RankingPanels all = PanelsOf(context, ranking, sorted);
  for (int64_t first = 0; first < ranking.users(); first += at_once) {
    const RowRange users = {first, std::min(first + at_once, ranking.users())};
    const RankingPanels panels = all.OfUsers(users);
    const TopItems theirs = RowsOf(best, users);
    const Tensor spans = BestSpans(context, panels, span_items, theirs.ids);
    SelectBest(context, ScoreSpans(context, panels, spans, span_items), theirs);
  }
  return true;
}

}  // namespace reel::internal
