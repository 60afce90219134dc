#include "reel/models/popularity.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "reel/ops/ranking/ranking.h"

namespace reel {

Popularity::Popularity(std::vector<int64_t> counts, Options options)
    : counts_(std::move(counts)),
      options_(options),
      events_(std::max(std::accumulate(counts_.begin(), counts_.end(), 0.0), 1.0)),
      order_(counts_.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, std::greater(), [&](int32_t item) { return counts_[item]; });
}

std::vector<int32_t> Popularity::Rank(std::span<const History> histories,
                                      std::span<const int32_t> targets) const {
  std::vector<int32_t> ranks;
  for (const History& history : histories) {
    for (const int32_t target : targets.subspan(ranks.size(), targets.size() / histories.size())) {
      int32_t& rank = ranks.emplace_back(kUnranked);
      if (target < 0) continue;
      const auto is_not_behind = [&](int32_t item) {
        return options_.ranks_as_listed ? !Precedes(target, item)
                                        : counts_[item] >= counts_[target];
      };
      const std::vector<int32_t> excluded = Excluded(history, is_not_behind);
      if (std::ranges::binary_search(excluded, target)) continue;
      rank = static_cast<int32_t>(std::ranges::partition_point(order_, is_not_behind) -
                                  order_.begin() - std::ssize(excluded));
    }
  }
  return ranks;
}

BestItems Popularity::Best(std::span<const History> histories, int64_t k, ItemSubset among) const {
  // One list serves all, with room for what any of them must pass over.
  int64_t most_seen = 0;
  if (options_.exclude_seen) {
    for (const History& history : histories)
      most_seen = std::max(most_seen, history.size() + std::ssize(history.also_seen));
  }
  const std::vector<int32_t> commonest =
      Commonest(std::min(k, std::ssize(order_)) + most_seen, among);
  BestItems best;
  for (const History& history : histories) {
    const std::vector<int32_t> excluded = Excluded(history, [](int32_t) { return true; });
    std::vector<ScoredIndex>& own = best.emplace_back();
    for (const int32_t item : commonest) {
      if (std::ssize(own) == k) break;
      if (std::ranges::binary_search(excluded, item)) continue;
      own.push_back({item, ScoreOf(item)});
    }
  }
  return best;
}

std::vector<int32_t> Popularity::Commonest(int64_t k, ItemSubset among) const {
  const int64_t listed = among.size(std::ssize(order_));
  std::vector<int32_t> items(std::min(k, listed));
  // A walk down the order may have to pass every item that is not listed.
  if (among.listed && 16 * (std::ssize(order_) - listed) >= listed) {
    std::ranges::partial_sort_copy(*among.listed, items,
                                   std::bind_front(&Popularity::Precedes, this));
    return items;
  }
  auto next = order_.begin();
  for (int32_t& item : items) {
    while (among.PlaceOf(*next) < 0) ++next;
    item = *next++;
  }
  return items;
}

}  // namespace reel
