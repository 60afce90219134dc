#include "reel/serve/internal/popularity.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace reel::internal {

Popularity::Popularity(std::vector<int64_t> counts)
    : counts_(std::move(counts)),
      events_(std::max(std::accumulate(counts_.begin(), counts_.end(), 0.0), 1.0)),
      order_(counts_.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, std::greater(), [&](int32_t item) { return counts_[item]; });
}

std::vector<ScoredIndex> Popularity::Best(int64_t k, const Shortlist& among) const {
  std::vector<ScoredIndex> best;
  for (const int32_t item : order_) {
    if (std::ssize(best) == k) break;
    if (among.PlaceOf(item))
      best.push_back({item, static_cast<float>(static_cast<double>(counts_[item]) / events_)});
  }
  return best;
}

int32_t Popularity::RankOf(int32_t item) const {
  const auto beats = [&](int32_t rival) {
    return item >= std::ssize(counts_) || counts_[rival] > counts_[item] ||
           (counts_[rival] == counts_[item] && rival < item);
  };
  return static_cast<int32_t>(std::ranges::partition_point(order_, beats) - order_.begin()) + 1;
}

}  // namespace reel::internal
