#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "reel/core/error.h"
#include "reel/data/internal/thin.h"
#include "reel/data/log.h"

namespace reel {
namespace {

template <typename T>
std::vector<T> Picked(const std::vector<T>& values, const std::vector<size_t>& places) {
  std::vector<T> picked(places.size());
  std::ranges::transform(places, picked.begin(), [&](size_t place) { return values[place]; });
  return picked;
}

// A column of ids, numbered in order of first appearance until it is sorted.
struct IdColumn {
  void Add(std::string_view id) {
    const auto next = static_cast<int32_t>(numbers.size());
    column.push_back(
        numbers.try_emplace(absl::string_view(id.data(), id.size()), next).first->second);
  }

  // The vocabulary of the ids that still occur, and the column as indices into it.
  std::pair<Vocabulary, std::vector<int32_t>> Sort() const {
    std::vector<bool> occurs(numbers.size());
    for (const int32_t number : column) occurs[number] = true;
    std::vector<std::pair<std::string_view, int32_t>> entries(numbers.begin(), numbers.end());
    std::ranges::sort(entries);
    std::vector<std::string_view> ids;
    std::vector<int32_t> index_of(entries.size());
    for (const auto& [id, number] : entries) {
      index_of[number] = static_cast<int32_t>(ids.size());
      if (occurs[number]) ids.push_back(id);
    }
    std::vector<int32_t> indices = column;
    for (int32_t& number : indices) number = index_of[number];
    return {Vocabulary(ids), std::move(indices)};
  }

  absl::flat_hash_map<std::string, int32_t> numbers;
  std::vector<int32_t> column;
};

struct Grouping {
  // The events' places, by user and then by time.
  std::vector<size_t> order;
  // Where each user's start in it.
  std::vector<int64_t> offsets;
};

// A counting sort by user, then a stable one by time within each.
Grouping GroupByUser(const std::vector<int32_t>& users, size_t user_count,
                     const std::vector<Timestamp>& times) {
  Require(times.empty() || times.size() == users.size(), "LogBuilder", "only ", times.size(),
          " of ", users.size(), " events have times");
  std::vector<int64_t> offsets(user_count + 1);
  for (const int32_t user : users) ++offsets[user + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<int64_t> next = offsets;
  std::vector<size_t> order(users.size());
  for (size_t event = 0; event < users.size(); ++event) order[next[users[event]]++] = event;
  for (size_t user = 0; !times.empty() && user < user_count; ++user) {
    std::stable_sort(order.begin() + offsets[user], order.begin() + offsets[user + 1],
                     [&](size_t a, size_t b) { return times[a] < times[b]; });
  }
  return {std::move(order), std::move(offsets)};
}

}  // namespace

struct LogBuilder::Events {
  IdColumn users;
  IdColumn items;
  std::vector<Timestamp> times;
};

LogBuilder::LogBuilder() : events_(std::make_unique<Events>()) {}

LogBuilder::~LogBuilder() = default;

void LogBuilder::Add(std::string_view user, std::string_view item) {
  events_->users.Add(user);
  events_->items.Add(item);
}

void LogBuilder::Add(std::string_view user, std::string_view item, Timestamp time) {
  Add(user, item);
  events_->times.push_back(time);
}

void LogBuilder::SetTimes(std::vector<Timestamp> times) { events_->times = std::move(times); }

void LogBuilder::Reorder(const std::vector<size_t>& places) {
  auto& [users, items, times] = *events_;
  Require(places.empty() || std::ranges::max(places) <
                                (times.empty() ? users.column.size()
                                               : std::min(times.size(), users.column.size())),
          "LogBuilder", "a place lies beyond the events or their times");
  users.column = Picked(users.column, places);
  items.column = Picked(items.column, places);
  if (!times.empty()) times = Picked(times, places);
}

Thinned LogBuilder::Thin(const Thinning& thinning) {
  if (thinning.k_core <= 1 && !thinning.collapse_repeats) return {};
  const auto& [users, items, times] = *events_;
  std::vector<size_t> order = GroupByUser(users.column, users.numbers.size(), times).order;
  const Thinned thinned = internal::Thin(thinning, users.column, items.column, order);
  Reorder(order);
  return thinned;
}

Log LogBuilder::Build() const {
  const std::vector<Timestamp>& times = events_->times;
  Log log;
  std::vector<int32_t> users;
  std::vector<int32_t> items;
  std::tie(log.users_, users) = events_->users.Sort();
  std::tie(log.items_, items) = events_->items.Sort();
  auto [order, offsets] = GroupByUser(users, log.users_.size(), times);
  log.offsets_ = std::move(offsets);
  log.item_indices_ = Picked(items, order);
  log.times_.resize(times.size());
  for (size_t i = 0; i < times.size(); ++i) {
    log.times_[i] = times[order[i]].seconds;
    if (i > 0 && users[order[i]] == users[order[i - 1]] && times[order[i]] == times[order[i - 1]])
      ++log.ties_;
  }
  return log;
}

}  // namespace reel
