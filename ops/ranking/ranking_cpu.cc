#include <functional>
#include <vector>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/ranking/ranking_kernels.h"

namespace reel::internal {
namespace {

// Sorts the best of `scores` into `best`, which starts as default candidates. Meanwhile it is a
// heap with the weakest on top.
void SelectBestOfRow(std::span<const float> scores, std::span<Candidate> best) {
  const auto beats = std::mem_fn(&Candidate::Beats);
  for (int32_t id = 0; id < std::ssize(scores); ++id) {
    const Candidate candidate = {scores[id], id};
    if (!candidate.Beats(best.front())) continue;
    std::ranges::pop_heap(best, beats);
    best.back() = candidate;
    std::ranges::push_heap(best, beats);
  }
  std::ranges::sort_heap(best, beats);
}

}  // namespace

void MaskScores(CpuContext& /*context*/, const Jagged& excluded, int64_t first_user,
                Matrix<float> scores) {
  const SegmentsView segments(excluded.segments());
  const int32_t* ids = excluded.values().data<int32_t>();
  for (int64_t user = 0; user < scores.rows; ++user) {
    const RowRange range = segments.Sequence(first_user + user);
    for (const int32_t id : std::span(ids + range.begin, ids + range.end)) {
      if (id >= 0) scores[user][id] = -kInfinity<float>;
    }
  }
}

void CountRanks(CpuContext& context, Matrix<float> scores, const int32_t* targets, int32_t* ranks) {
  ParallelFor(context, scores.rows, scores.cols, [&](int64_t user) {
    const float* row = scores[user];
    const float own = ScoreOf(targets[user], row, scores.cols);
    int32_t below = 0;
    for (int64_t item = 0; item < scores.cols; ++item) below += row[item] < own ? 1 : 0;
    ranks[user] = IsRankable(own) ? static_cast<int32_t>(scores.cols) - below : kUnranked;
  });
}

void SelectBest(CpuContext& context, Matrix<float> scores, const TopItems& best) {
  const Matrix<int32_t> ids(best.ids);
  const Matrix<float> values(best.scores);
  std::vector<Candidate> candidates(best.ids.size());
  ParallelFor(context, scores.rows, scores.cols, [&](int64_t user) {
    const std::span chosen = std::span(candidates).subspan(user * ids.cols, ids.cols);
    SelectBestOfRow({scores[user], scores[user] + scores.cols}, chosen);
    std::ranges::transform(chosen, ids[user], &Candidate::id);
    std::ranges::transform(chosen, values[user], &Candidate::score);
  });
}

}  // namespace reel::internal
