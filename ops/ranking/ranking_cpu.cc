#include <functional>
#include <vector>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/ranking/ranking_kernels.h"

namespace reel::internal {
namespace {

// Lets the items from `first_item` on compete for the places in `best`, which is sorted before and
// after. Meanwhile it is a heap with the weakest on top.
void SelectBestOfRow(std::span<const float> scores, int32_t first_item, std::span<Candidate> best) {
  // Most runs have no contender, which vectors find out.
  constexpr int64_t kRun = 64;
  const auto beats = std::mem_fn(&Candidate::Beats);
  std::ranges::reverse(best);
  for (int64_t begin = 0; begin < std::ssize(scores); begin += kRun) {
    const int64_t end = std::min(begin + kRun, std::ssize(scores));
    if (Largest(&scores[begin], end - begin) <= best.front().score) continue;
    for (int64_t col = begin; col < end; ++col) {
      const Candidate candidate = {scores[col], static_cast<int32_t>(first_item + col)};
      if (!candidate.Beats(best.front())) continue;
      std::ranges::pop_heap(best, beats);
      best.back() = candidate;
      std::ranges::push_heap(best, beats);
    }
  }
  std::ranges::sort_heap(best, beats);
}

}  // namespace

void ShiftScores(CpuContext& context, const Shifter& shifter, const ScoreTile& tile) {
  const SegmentsView& segments = shifter.segments;
  ParallelFor(context, tile.scores.rows, segments.live_rows() / segments.sequences(),
              [&](int64_t row) {
                const RowRange range = segments.Sequence(tile.first_user + row);
                for (int64_t i = range.begin; i < range.end; ++i) shifter.Apply(tile, row, i);
              });
}

void CountRanks(CpuContext& context, const ScoreTile& tile, const RankTally& tally) {
  const int64_t cols = tile.scores.cols;
  ParallelFor(context, tile.scores.rows, cols, [&](int64_t row) {
    const float* scores = tile.scores[row];
    const float own = tally.TargetScore(tile, row);
    int32_t below = 0;
    for (int64_t col = 0; col < cols; ++col) below += scores[col] < own ? 1 : 0;
    tally.Add(tile, row, own, static_cast<int32_t>(cols) - below);
  });
}

void SelectBest(CpuContext& context, const ScoreTile& tile, const TopItems& best) {
  const Matrix<float>& scores = tile.scores;
  const Matrix<int32_t> ids(best.ids);
  const Matrix<float> values(best.scores);
  std::vector<Candidate> candidates(best.ids.size());
  ParallelFor(context, scores.rows, scores.cols, [&](int64_t row) {
    const std::span chosen = std::span(candidates).subspan(row * ids.cols, ids.cols);
    for (int64_t place = 0; tile.first_item > 0 && place < ids.cols; ++place)
      chosen[place] = {values[row][place], ids[row][place]};
    SelectBestOfRow({scores[row], scores[row] + scores.cols}, tile.first_item, chosen);
    std::ranges::transform(chosen, ids[row], &Candidate::id);
    std::ranges::transform(chosen, values[row], &Candidate::score);
  });
}

}  // namespace reel::internal
