#include "reel/data/log.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "reel/core/error.h"
#include "reel/data/visits.h"

namespace reel {
namespace {

constexpr Pace kByVisit = {.visits = true};

// The items of `log`'s events, as indices into `items`.
SharedArray<int32_t> ItemsAmong(const Vocabulary& items, const LogArrays& log) {
  const std::vector<int32_t> new_index = IndicesIn(items, log.items);
  std::vector<int32_t> indices(log.events.items->size());
  std::ranges::transform(*log.events.items, indices.begin(),
                         [&](int32_t item) { return item < 0 ? item : new_index[item]; });
  return SharedArray<int32_t>::Of(std::move(indices));
}

// Sorts a stretch of both columns. The second may be empty.
void SortEvents(int64_t begin, int64_t end, std::span<int32_t> items, std::span<Details> details) {
  if (details.empty()) {
    std::sort(items.begin() + begin, items.begin() + end);
    return;
  }
  std::vector<std::pair<int32_t, Details>> events;
  for (int64_t place = begin; place < end; ++place)
    events.emplace_back(items[place], details[place]);
  std::ranges::sort(events);
  for (int64_t place = begin; place < end; ++place)
    std::tie(items[place], details[place]) = events[place - begin];
}

}  // namespace

Log::Log(LogArrays arrays) : arrays_(std::move(arrays)) {
  if (!arrays_.user_table.empty())
    user_rows_ = SharedArray<int32_t>::Of(IndicesIn(arrays_.user_table.ids(), arrays_.users));
  if (arrays_.dropped == nullptr) return;
  dropped_users_ = SharedArray<int32_t>::Of(IndicesIn(arrays_.dropped->users, arrays_.users));
  dropped_items_ = ItemsAmong(arrays_.items, *arrays_.dropped);
}

std::optional<std::pair<int64_t, int64_t>> Log::time_range() const {
  if (!has_times()) return std::nullopt;
  std::pair range(arrays_.events.times[0], arrays_.events.times[0]);
  for (int32_t user = 0; user < users().size(); ++user) {
    if (arrays_.offsets[user] == arrays_.offsets[user + 1]) continue;
    range = {std::min(range.first, arrays_.events.times[arrays_.offsets[user]]),
             std::max(range.second, arrays_.events.times[arrays_.offsets[user + 1] - 1])};
  }
  return range;
}

History Log::history(int32_t user) const { return history(user, events()); }

History Log::history(int32_t user, int64_t count) const {
  Require(user >= 0 && user < users().size(), "Log", "no user has index ", user, " among ",
          users().size());
  const int64_t first = arrays_.offsets[user];
  count = std::clamp<int64_t>(count, 0, arrays_.offsets[user + 1] - first);
  History all;
  ForEachColumn([](auto& view, const auto& column) { view = *column; }, all, arrays_.events);
  History history = all.Slice(first, count);
  if (arrays_.features != nullptr) history.detail_terms = &arrays_.features->details;
  if (const int32_t row = user_rows_->empty() ? -1 : user_rows_[user]; row >= 0)
    history.user = arrays_.user_table.rows()[row];
  if (const int32_t index = arrays_.dropped != nullptr ? dropped_users_[user] : -1; index >= 0) {
    const int64_t begin = arrays_.dropped->offsets[index];
    const auto places =
        arrays_.dropped->events.times->subspan(begin, arrays_.dropped->offsets[index + 1] - begin);
    const auto unseen = std::ranges::upper_bound(places, 2 * count + 1);
    history.also_seen = dropped_items_->subspan(begin, unseen - places.begin());
  }
  return history;
}

Log Log::WithItems(const Vocabulary& items) const {
  if (items == arrays_.items) return *this;
  LogArrays arrays = arrays_;
  arrays.items = items;
  arrays.events.items = ItemsAmong(items, arrays_);
  return Log(arrays);
}

Log Log::WithSortedVisits() const {
  std::vector items(arrays_.events.items->begin(), arrays_.events.items->end());
  std::vector details(arrays_.events.details->begin(), arrays_.events.details->end());
  for (int32_t user = 0; user < users().size(); ++user) {
    const History events = history(user);
    const int64_t first = arrays_.offsets[user];
    for (int64_t begin = 0, end = 0; begin < events.size(); begin = end) {
      end = kByVisit.After(events, begin);
      SortEvents(first + begin, first + end, items, details);
    }
  }
  Log sorted = *this;
  sorted.arrays_.events.items = SharedArray<int32_t>::Of(std::move(items));
  sorted.arrays_.events.details = SharedArray<Details>::Of(std::move(details));
  if (arrays_.dropped == nullptr) return sorted;

  LogArrays dropped = *arrays_.dropped;
  std::vector places(dropped.events.times->begin(), dropped.events.times->end());
  for (int32_t user = 0; user < users().size(); ++user) {
    const int32_t index = dropped_users_[user];
    if (index < 0) continue;
    const History events = history(user);
    int64_t end = 0;
    for (int64_t row = dropped.offsets[index]; row < dropped.offsets[index + 1]; ++row) {
      const int64_t next = places[row] / 2;
      if (places[row] % 2 == 0 || next >= events.size()) continue;
      if (next >= end) end = kByVisit.After(events, next);
      places[row] = 2 * end;
    }
  }
  dropped.events.times = SharedArray<int64_t>::Of(std::move(places));
  sorted.arrays_.dropped = std::make_shared<const LogArrays>(std::move(dropped));
  return sorted;
}

Log Log::WithItemTable(FeatureTable table) const {
  Log log = *this;
  log.arrays_.item_table = std::move(table);
  return log;
}

Log Log::WithUserTable(FeatureTable table) const {
  LogArrays arrays = arrays_;
  arrays.user_table = std::move(table);
  return Log(arrays);
}

Log Log::WithIdleUsers() const {
  if (arrays_.dropped == nullptr) return *this;
  LogArrays arrays = arrays_;
  arrays.users = Union(users(), arrays_.dropped->users);
  std::vector<int64_t> offsets = {0};
  for (const int32_t user : IndicesIn(users(), arrays.users))
    offsets.push_back(user < 0 ? offsets.back() : arrays_.offsets[user + 1]);
  arrays.offsets = SharedArray<int64_t>::Of(std::move(offsets));
  return Log(arrays);
}

}  // namespace reel
