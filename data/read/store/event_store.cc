// Events are grouped by listing each user's places, sorting each list, and gathering from the
// columns. The list is then overwritten by the times and the column of users by the items, so that
// the peak is the columns and nine bytes an event.
#include "reel/data/read/store/event_store.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>
#include <utility>

#include "reel/core/internal/threads.h"
#include "reel/core/random.h"
#include "reel/data/read/store/sort_ids.h"

namespace reel::internal {
namespace {

// Turns a column of the numbers of `ids` into indices of the vocabulary that it returns.
IdArrays Index(std::vector<IdList> ids, const Buffer<int32_t>& column, int threads) {
  SortedIds sorted = SortIds(std::move(ids), threads);
  RunInPieces(threads, column.size(), [&](int64_t begin, int64_t end) {
    for (int64_t place = begin; place < end; ++place)
      column[place] = Renumbered(column[place], sorted.indices);
  });
  return std::move(sorted.ids);
}

// Calls `visit(user, place)` for every event, in order of place for each user. A thread scans the
// whole column for a range of users that is its own, which costs less than sharing counters.
template <typename Visit>
void ForEachEvent(const Buffer<int32_t>& users, int64_t user_count, int threads,
                  const Visit& visit) {
  constexpr int kMostScans = 16;
  constexpr int64_t kAtOnce = 2048;
  const int scans = std::min(threads, kMostScans);
  RunTasks(scans, scans, [&](int64_t scan) {
    const uint32_t first = user_count * scan / scans;
    const uint32_t count = user_count * (scan + 1) / scans - first;
    std::array<int64_t, kAtOnce> own;
    for (int64_t begin = 0; begin < users.size(); begin += kAtOnce) {
      const int64_t end = std::min(begin + kAtOnce, users.size());
      size_t found = 0;
      for (int64_t place = begin; place < end; ++place) {
        own[found] = place;
        found += users[place] - first < count ? 1 : 0;
      }
      for (const int64_t place : std::span(own).first(found)) visit(users[place], place);
    }
  });
}

// Each user's places, by a counting sort. It fills in `offsets`.
Buffer<int64_t> PlacesByUser(const Buffer<int32_t>& users, const Buffer<int64_t>& offsets,
                             int threads) {
  // An entry is first its user's count, then where the next place goes, and so at last the end.
  const std::span<int64_t> next = std::span(offsets).subspan(1);
  ForEachEvent(users, std::ssize(next), threads, [&](int32_t user, int64_t) { ++next[user]; });
  std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
  Buffer<int64_t> places(users.size());
  ForEachEvent(users, std::ssize(next), threads,
               [&](int32_t user, int64_t place) { places[next[user]++] = place; });
  return places;
}

// Where Random(0).Shuffle would put each event: its swaps, in reverse. Other rows get 0.
Buffer<uint32_t> ShuffledRanks(const Buffer<int32_t>& items) {
  const int64_t count = std::ranges::count_if(items, [](int32_t item) { return item >= 0; });
  Buffer<uint32_t> ranks(items.size());
  std::iota(ranks.begin(), ranks.end(), uint32_t{0});
  for (int64_t left = 2; left <= count; ++left)
    std::swap(ranks[left - 1], ranks[RandomBits(0, count - left) % left]);
  for (int64_t place = items.size(), event = count; place-- > 0;)
    ranks[place] = items[place] >= 0 ? ranks[--event] : 0;
  return ranks;
}

// Sorts lists of places in a store's columns, and gathers their events.
struct Gatherer {
  struct Event {
    int64_t seconds;
    int64_t place;
  };

  bool Precedes(const Event& a, const Event& b) const {
    if (a.seconds != b.seconds) return a.seconds < b.seconds;
    const auto key = [&](int64_t place) {
      return std::tuple(times.nanoseconds(place), order[place], ranks.empty() ? 0 : ranks[place],
                        place);
    };
    return key(a.place) < key(b.place);
  }

  // Replaces the places of users `begin` to `end`, which `histories` has for times.
  void Gather(int64_t begin, int64_t end, const Histories& histories) const {
    constexpr int64_t kAhead = 24;
    const Buffer<int64_t>& places = histories.times;
    const int64_t last = histories.offsets[end] - 1;
    const auto precedes = [&](const Event& a, const Event& b) { return Precedes(a, b); };
    std::vector<Event> events;
    for (int64_t user = begin; user < end; ++user) {
      const int64_t first = histories.offsets[user];
      events.resize(histories.offsets[user + 1] - first);
      for (int64_t i = 0; i < std::ssize(events); ++i) {
        const int64_t coming = places[std::min(first + i + kAhead, last)];
        __builtin_prefetch(&items[coming]);
        times.Prefetch(coming);
        events[i] = {times.seconds(places[first + i]), places[first + i]};
      }
      if (!std::ranges::is_sorted(events, precedes)) std::ranges::sort(events, precedes);
      for (int64_t i = 0; i < std::ssize(events); ++i) {
        const auto [seconds, place] = events[i];
        histories.item_indices[first + i] = items[place];
        if (!details.empty()) histories.detail_places[first + i] = details[place] + 1;
        histories.times[first + i] = seconds;
        histories.tied[first + i] =
            i > 0 && seconds == events[i - 1].seconds &&
            times.nanoseconds(place) == times.nanoseconds(events[i - 1].place);
      }
    }
  }

  const Buffer<int32_t>& items;
  // Any of these may be empty.
  const Buffer<int32_t>& details;
  const Moments& times;
  const Moments& order;
  Buffer<uint32_t> ranks;
};

int ThreadsForRows(int64_t rows, int threads) {
  constexpr int64_t kLeastRowsPerThread = 1024;
  return static_cast<int>(std::min<int64_t>(threads, rows / kLeastRowsPerThread + 1));
}

void Copy(const std::vector<int32_t>& values, int64_t first, Buffer<int32_t>& column) {
  column.GrowTo(first + std::ssize(values));
  std::ranges::copy(values, column.begin() + first);
}

}  // namespace

void EventBatch::Clear() {
  users.Clear();
  items.Clear();
  times.clear();
  order_keys.clear();
  if (details.size() > 0) details.Clear();
  dropped.clear();
}

EventStore::EventStore(const EventStore& other)
    : user_ids_(other.user_ids_),
      item_ids_(other.item_ids_),
      detail_ids_(other.detail_ids_),
      rows_(other.rows_) {}

void EventStore::Put(int64_t first, const EventBatch& batch) {
  std::vector<int32_t> users;
  std::vector<int32_t> items;
  user_ids_.Number(batch.users, users);
  item_ids_.Number(batch.items, items);
  std::vector<int32_t> details;
  if (batch.details.size() > 0) detail_ids_.Number(batch.details, details);
  for (const int64_t place : batch.dropped) items[place] = ~items[place];
  const std::scoped_lock lock(mutex_);
  Copy(users, first, rows_.users);
  Copy(items, first, rows_.items);
  if (!details.empty()) Copy(details, first, rows_.details);
  rows_.times.Put(first, batch.times);
  rows_.order_keys.Put(first, batch.order_keys);
}

void EventStore::IndexIds(int threads) {
  threads = ThreadsForRows(rows_.size(), threads);
  std::vector<IdList> user_ids = std::move(user_ids_).TakeLists();
  std::vector<IdList> item_ids = std::move(item_ids_).TakeLists();
  histories_.users = Index(std::move(user_ids), rows_.users, threads);
  histories_.items = Index(std::move(item_ids), rows_.items, threads);
  if (!rows_.details.empty())
    histories_.details = Index(std::move(detail_ids_).TakeLists(), rows_.details, threads);
  // Not every file need have the column.
  if (!rows_.order_keys.empty()) rows_.order_keys.GrowTo(rows_.size());
}

Histories EventStore::Group(bool shuffle_ties, int threads) && {
  const int64_t count = rows_.size();
  threads = ThreadsForRows(count, threads);
  Histories histories = std::move(histories_);
  histories.offsets.GrowTo(histories.users.size() + 1);
  histories.times = PlacesByUser(rows_.users, histories.offsets, threads);
  histories.item_indices = std::move(rows_.users);
  histories.tied.GrowTo(count);
  if (!rows_.details.empty()) histories.detail_places.GrowTo(count);

  const bool has_times = !rows_.times.empty();
  const bool shuffles = shuffle_ties && (has_times || !rows_.order_keys.empty());
  const Gatherer gatherer = {rows_.items, rows_.details, rows_.times, rows_.order_keys,
                             shuffles ? ShuffledRanks(rows_.items) : Buffer<uint32_t>()};
  RunInPieces(threads, histories.users.size(),
              [&](int64_t begin, int64_t end) { gatherer.Gather(begin, end, histories); });
  rows_.items = {};
  rows_.details = {};
  rows_.times.Clear();
  rows_.order_keys.Clear();
  if (!has_times) {
    histories.times = {};
    histories.tied = {};
  }
  return histories;
}

}  // namespace reel::internal
