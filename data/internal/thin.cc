#include "reel/data/internal/thin.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace reel::internal {
namespace {

// Removes events until each user and each item has `k` or none, and returns how many. Users and
// items are the nodes of one graph, and each node that falls below `k` is visited once.
int64_t Peel(int64_t k, std::span<const int32_t> users, std::span<const int32_t> items,
             std::vector<size_t>& order) {
  if (k <= 1 || order.empty()) return 0;
  const int64_t first_item = std::ranges::max(users) + 1;
  const auto nodes_of = [&](size_t event) {
    return std::array<int64_t, 2>{users[event], first_item + items[event]};
  };
  std::vector<int64_t> degrees(first_item + std::ranges::max(items) + 1);
  for (const size_t event : order) {
    for (const int64_t node : nodes_of(event)) ++degrees[node];
  }
  // Each node's events. A start counts down from the node's end as they are filled in.
  std::vector<int64_t> starts(degrees.size() + 1, 2 * std::ssize(order));
  std::partial_sum(degrees.begin(), degrees.end(), starts.begin());
  std::vector<size_t> events(2 * order.size());
  for (const size_t event : order) {
    for (const int64_t node : nodes_of(event)) events[--starts[node]] = event;
  }

  std::vector<int64_t> fallen;
  for (int64_t node = 0; node < std::ssize(degrees); ++node) {
    if (degrees[node] < k) fallen.push_back(node);
  }
  std::vector<bool> removed(users.size());
  while (!fallen.empty()) {
    const int64_t node = fallen.back();
    fallen.pop_back();
    for (const size_t event :
         std::span(events).subspan(starts[node], starts[node + 1] - starts[node])) {
      if (removed[event]) continue;
      removed[event] = true;
      for (const int64_t end : nodes_of(event)) {
        if (degrees[end]-- == k) fallen.push_back(end);
      }
    }
  }
  return static_cast<int64_t>(std::erase_if(order, [&](size_t event) { return removed[event]; }));
}

int64_t Collapse(std::span<const int32_t> users, std::span<const int32_t> items,
                 std::vector<size_t>& order) {
  const auto repeats = std::ranges::unique(
      order, [&](size_t a, size_t b) { return users[a] == users[b] && items[a] == items[b]; });
  const int64_t count = std::ssize(repeats);
  order.erase(repeats.begin(), repeats.end());
  return count;
}

}  // namespace

Thinned Thin(const Thinning& thinning, std::span<const int32_t> users,
             std::span<const int32_t> items, std::vector<size_t>& order) {
  Thinned thinned;
  // Dropping a rare item can bring two events of another together, and collapsing those can make
  // that one rare.
  for (bool settled = false; !settled;) {
    if (thinning.collapse_repeats) thinned.repeats += Collapse(users, items, order);
    const int64_t peeled = Peel(thinning.k_core, users, items, order);
    thinned.outside_core += peeled;
    settled = peeled == 0 || !thinning.collapse_repeats;
  }
  return thinned;
}

}  // namespace reel::internal
