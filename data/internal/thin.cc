#include "reel/data/internal/thin.h"

#include <algorithm>

namespace reel::internal {
namespace {

std::vector<int64_t> Counts(std::span<const int32_t> ids, const std::vector<size_t>& order) {
  std::vector<int64_t> counts(std::ranges::max(ids) + 1);
  for (const size_t event : order) ++counts[ids[event]];
  return counts;
}

}  // namespace

Thinned Thin(const Thinning& thinning, std::span<const int32_t> users,
             std::span<const int32_t> items, std::vector<size_t>& order) {
  Thinned thinned;
  // Dropping a rare item can bring two events of another together, and collapsing those can make
  // that one rare.
  for (int64_t dropped = 1; dropped > 0 && !order.empty(); thinned.outside_core += dropped) {
    if (thinning.collapse_repeats) {
      const auto repeats = std::ranges::unique(
          order, [&](size_t a, size_t b) { return users[a] == users[b] && items[a] == items[b]; });
      thinned.repeats += std::ssize(repeats);
      order.erase(repeats.begin(), repeats.end());
    }
    const std::vector<int64_t> of_user = Counts(users, order);
    const std::vector<int64_t> of_item = Counts(items, order);
    dropped = static_cast<int64_t>(std::erase_if(order, [&](size_t event) {
      return std::min(of_user[users[event]], of_item[items[event]]) < thinning.k_core;
    }));
  }
  return thinned;
}

}  // namespace reel::internal
