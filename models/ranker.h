#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <vector>

#include "reel/data/events.h"

namespace reel {

struct ScoredIndex {
  int32_t item = 0;
  float score = 0;
};

// For each of some users, best first.
using BestItems = std::vector<std::vector<ScoredIndex>>;

// For each of some users, the items that are to be scored.
using CandidateLists = std::span<const std::span<const int32_t>>;

// A view of the items to choose among.
struct ItemSubset {
  // Its place among them, or -1.
  int32_t PlaceOf(int32_t item) const {
    if (!listed) return item;
    if (listed->empty() || item < listed->front() || item > listed->back()) return -1;
    const auto found = std::ranges::lower_bound(*listed, item);
    return *found == item ? static_cast<int32_t>(found - listed->begin()) : -1;
  }
  int64_t size(int64_t catalogue) const { return listed ? std::ssize(*listed) : catalogue; }

  // Ascending. Without a list it has all.
  std::optional<std::span<const int32_t>> listed;
};

// Anything that orders a catalogue for a user, in item indices: a model, or a baseline. It takes
// histories on trust. One that leaves seen items out does so for all of a history's items, however
// old, and for its `also_seen`.
class Ranker {
 public:
  virtual ~Ranker() = default;

  // The rank of each target, from 1, as RankTargets defines it: ties count against it, and one that
  // is left out is kUnranked. Each history in turn has the same number of them.
  virtual std::vector<int32_t> Rank(std::span<const History> histories,
                                    std::span<const int32_t> targets) const = 0;
  // Up to `k` items for each.
  virtual BestItems Best(std::span<const History> histories, int64_t k, ItemSubset among) const = 0;
};

// The known items among a history's and its `also_seen` that pass `test`, ascending and distinct.
template <typename Test>
std::vector<int32_t> SeenItems(const History& history, const Test& test) {
  std::vector<int32_t> items;
  for (const std::span seen : {history.items, history.also_seen})
    std::ranges::copy_if(seen, std::back_inserter(items),
                         [&](int32_t item) { return item >= 0 && test(item); });
  SortDistinct(items);
  return items;
}

}  // namespace reel
