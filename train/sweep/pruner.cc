#include "reel/train/sweep/pruner.h"

#include <algorithm>
#include <optional>

namespace reel::internal {
namespace {

// Schedules stretch with the epochs, so runs compare at equal shares of them.
double ShareOf(int64_t epoch, int64_t epochs) {
  return static_cast<double>(epoch) / static_cast<double>(epochs);
}

}  // namespace

bool Pruner::GivesUp(const Curves& curves, int64_t epochs) {
  const int64_t epoch = curves.validation.back().epoch;
  if (epoch == epochs || static_cast<double>(epoch) < rule_.after * static_cast<double>(epochs))
    return false;
  const std::vector<double>& scores = ScoresAt(ShareOf(epoch, epochs));
  const auto behind =
      std::ranges::upper_bound(scores, curves.Best()->metrics.Deciding().Merit()) - scores.begin();
  return std::ssize(scores) >= rule_.peers &&
         static_cast<double>(behind) < rule_.share * static_cast<double>(scores.size());
}

const std::vector<double>& Pruner::ScoresAt(double share) {
  // Trials of many different lengths could otherwise fill the memory.
  constexpr size_t kMostShares = 1000;
  if (standings_.size() > kMostShares) standings_.clear();
  auto& [scores, peers] = standings_[share];
  const auto sorted = std::ssize(scores);
  for (; peers < peers_.size(); ++peers) {
    std::optional<double> best;
    for (const ValidationPoint& point : peers_[peers].curves.validation) {
      const double merit = point.metrics.Deciding().Merit();
      if (ShareOf(point.epoch, peers_[peers].epochs) <= share)
        best = std::max(best.value_or(merit), merit);
    }
    if (best) scores.push_back(*best);
  }
  std::sort(scores.begin() + sorted, scores.end());
  std::ranges::inplace_merge(scores, scores.begin() + sorted);
  return scores;
}

}  // namespace reel::internal
