#include "reel/data/events.h"

#include <algorithm>

namespace reel {

int64_t History::unknown_events() const {
  return std::ranges::count_if(items, [](int32_t item) { return item < 0; });
}

void EventList::Truncate(int64_t count) {
  ForEachColumn([=](auto& column) { column.resize(column.empty() ? 0 : count); }, *this);
}

void EventList::EraseFirst(int64_t count) {
  const auto erase = [=](auto& column) {
    if (!column.empty()) column.erase(column.begin(), column.begin() + count);
  };
  ForEachColumn(erase, *this);
}

Events Events::To(Device device) const {
  Events moved;
  const auto move = [=](auto& to, const auto& from) {
    if (from.defined()) to = from.To(device);
  };
  ForEachTensor(move, moved, *this);
  return moved;
}

void SortDistinct(std::vector<int32_t>& items, int64_t sorted) {
  std::sort(items.begin() + sorted, items.end());
  std::ranges::inplace_merge(items, items.begin() + sorted);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

}  // namespace reel
