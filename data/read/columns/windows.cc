#include "reel/data/read/columns/windows.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "reel/data/read/time/time_column.h"

namespace reel::internal {
namespace {

using Items = std::span<const std::string>;

struct Before {
  bool operator()(Items a, Items b) const { return std::ranges::lexicographical_compare(a, b); }
};

Items Earlier(const Window& window) { return Items(window.items).first(window.items.size() - 1); }

// In the order of their events. A window follows the one that ends in its earlier items. Where
// none does, as at the start, the earliest and then the shortest is next.
std::vector<const Window*> Chained(std::vector<Window>& windows) {
  std::ranges::stable_sort(windows, {}, [](const Window& window) {
    return std::pair(ParseOrder(window.times.back()), window.items.size());
  });
  std::multimap<Items, size_t, Before> waiting;
  std::set<Items, Before> ends;
  for (size_t index = 0; index < windows.size(); ++index) {
    const Items items = windows[index].items;
    waiting.emplace(Earlier(windows[index]), index);
    ends.insert({items, items.subspan(1)});
  }
  std::vector<const Window*> chain;
  std::vector<bool> used(windows.size());
  const auto take_after = [&](Items items) -> std::optional<size_t> {
    const auto found = waiting.lower_bound(items);
    if (found == waiting.end() || !std::ranges::equal(found->first, items)) return std::nullopt;
    return waiting.extract(found).mapped();
  };
  for (const bool only_starts : {true, false}) {
    for (size_t first = 0; first < windows.size(); ++first) {
      const Items earlier = Earlier(windows[first]);
      if (used[first] || (only_starts && !earlier.empty() && ends.contains(earlier))) continue;
      for (std::optional<size_t> next = take_after(earlier); next;) {
        used[*next] = true;
        const Items items = chain.emplace_back(&windows[*next])->items;
        next = take_after(items);
        if (!next) next = take_after(items.subspan(1));
      }
    }
  }
  return chain;
}

}  // namespace

Window::Window(const EventText& event, Fields earlier_items, Fields earlier_times)
    : user(event.user),
      items(std::move(earlier_items)),
      times(std::move(earlier_times)),
      rating(event.rating),
      type(event.type),
      order(event.order),
      negative_quantity(event.negative_quantity),
      details(event.details) {
  items.emplace_back(event.item);
  times.emplace_back(event.time);
}

void Windows::ForEachEvent(absl::FunctionRef<void(const EventText&)> visit) {
  for (auto& [user, windows] : by_user_) {
    std::set<std::string_view> had;
    for (const Window* window : Chained(windows)) {
      const auto time = [&](size_t index) -> std::string_view {
        return window->times[std::min(index, window->times.size() - 1)];
      };
      const Items earlier = Earlier(*window);
      for (size_t index = 0; index < earlier.size(); ++index) {
        if (!had.contains(earlier[index]))
          visit(
              {.user = user, .item = earlier[index], .time = time(index), .order = window->order});
      }
      visit({user, window->items.back(), time(earlier.size()), window->rating, window->type,
             window->order, window->negative_quantity, window->details});
      had.insert(window->items.begin(), window->items.end());
    }
  }
}

}  // namespace reel::internal
