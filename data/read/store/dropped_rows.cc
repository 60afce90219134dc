#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "reel/data/read/store/histories.h"

namespace reel::internal {
namespace {

constexpr int64_t kDecade = 3650 * kSecondsPerDay;

// From 1985 to the day before 32 bits run out.
bool IsPlausible(const TimeSpan& span) {
  return span.latest >= 473'385'600 &&
         span.earliest < std::numeric_limits<int32_t>::max() - kSecondsPerDay;
}

// The stretches of the events' times that are over a decade apart.
std::vector<TimeSpan> ErasOf(const Histories& log) {
  std::map<int64_t, TimeSpan> decades;
  // A time within a known stretch adds nothing, and a user's times are sorted.
  const auto is_known = [&](int64_t first, int64_t last) {
    const auto found = decades.find(log.times[first] / (kDecade / 2));
    return found != decades.end() && found->second.earliest <= log.times[first] &&
           log.times[last] <= found->second.latest;
  };
  for (int32_t user = 0; user < log.users.size(); ++user) {
    const int64_t end = log.offsets[user + 1];
    for (int64_t row = log.offsets[user]; row < end && !is_known(row, end - 1); ++row) {
      const int64_t time = log.times[row];
      if (log.item_indices[row] >= 0) decades[time / (kDecade / 2)].Add({time, time});
    }
  }
  std::vector<TimeSpan> eras;
  for (const auto& [number, span] : decades) {
    if (eras.empty() || span.earliest - eras.back().latest > kDecade) eras.emplace_back();
    eras.back().Add(span);
  }
  return eras;
}

bool IsEvent(int32_t item) { return item >= 0; }

// Visits the items of a user's rows that share a time, or without times those of each row.
template <typename Visit>
void ForEachSecond(const Histories& log, int32_t user, const Visit& visit) {
  const int64_t last = log.offsets[user + 1];
  for (int64_t begin = log.offsets[user], end = begin; begin < last; begin = end) {
    ++end;
    while (end < last && !log.times.empty() && log.times[end] == log.times[begin]) ++end;
    visit(std::span(log.item_indices).subspan(begin, end - begin));
  }
}

}  // namespace

int64_t DropPlaceholderTimes(Histories& histories) {
  const auto is_real = [&](int64_t row) {
    return IsPlausible({histories.times[row], histories.times[row]});
  };
  bool all_real = true;
  for (int32_t user = 0; user < histories.users.size() && all_real && !histories.times.empty();
       ++user)
    all_real = is_real(histories.offsets[user]) && is_real(histories.offsets[user + 1] - 1);
  if (all_real) return 0;
  std::vector<TimeSpan> eras = ErasOf(histories);
  if (std::ranges::none_of(
          eras, [](const TimeSpan& era) { return IsPlausible(era) && era.length() > 0; }))
    return 0;
  std::erase_if(eras, [](const TimeSpan& era) {
    return IsPlausible(era) || era.length() > 2 * kSecondsPerDay;
  });
  int64_t dropped = 0;
  for (int64_t row = 0; row < histories.events() && !eras.empty(); ++row) {
    const auto era = std::ranges::lower_bound(eras, histories.times[row], {}, &TimeSpan::latest);
    int32_t& item = histories.item_indices[row];
    if (item < 0 || era == eras.end() || era->earliest > histories.times[row]) continue;
    item = ~item;
    ++dropped;
  }
  return dropped;
}

bool DroppedRowsLeadToEvents(const Histories& histories) {
  std::vector<int32_t> dropped_by(histories.items.size(), -1);
  int64_t events = 0;
  int64_t led = 0;
  for (int32_t user = 0; user < histories.users.size(); ++user) {
    ForEachSecond(histories, user, [&](std::span<const int32_t> items) {
      for (const int32_t item : items) {
        if (item < 0) dropped_by[~item] = user;
      }
      for (const int32_t item : items | std::views::filter(IsEvent)) {
        ++events;
        led += dropped_by[item] == user ? 1 : 0;
      }
    });
  }
  return 20 * led > events;
}

Log SetAside(Histories histories, bool seen) {
  Histories aside = {.users = histories.users, .items = histories.items};
  aside.offsets.GrowTo(aside.users.size() + 1);
  int64_t count = 0;
  for (int32_t user = 0; user < aside.users.size(); ++user) {
    int64_t events = 0;
    ForEachSecond(histories, user, [&](std::span<const int32_t> items) {
      const int64_t end = events + std::ranges::count_if(items, IsEvent);
      for (const int32_t item : items) {
        events += IsEvent(item) ? 1 : 0;
        if (IsEvent(item) || (!seen && count > aside.offsets[user])) continue;
        aside.item_indices.GrowTo(count + 1);
        aside.times.GrowTo(count + 1);
        aside.item_indices[count] = ~item;
        aside.times[count++] =
            seen ? 2 * events + (events < end ? 1 : 0) : std::numeric_limits<int64_t>::max();
      }
    });
    aside.offsets[user + 1] = count;
  }
  RemoveDroppedRows(histories);
  DropUnusedIds(aside);
  LogArrays parts = std::move(histories).Finish();
  if (count > 0) parts.dropped = std::make_shared<const LogArrays>(std::move(aside).Finish());
  return Log(parts);
}

}  // namespace reel::internal
