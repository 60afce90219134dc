#include "reel/data/log.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "reel/core/error.h"

namespace reel {
namespace {

// A column of ids, numbered in order of first appearance until it is sorted.
class IdColumn {
 public:
  void Add(std::string_view id) {
    const auto next = static_cast<int32_t>(numbers_.size());
    column_.push_back(
        numbers_.try_emplace(absl::string_view(id.data(), id.size()), next).first->second);
  }

  size_t size() const { return column_.size(); }

  // The vocabulary, and the column as indices into it.
  std::pair<Vocabulary, std::vector<int32_t>> Sort() const {
    std::vector<std::pair<std::string_view, int32_t>> entries(numbers_.begin(), numbers_.end());
    std::ranges::sort(entries);
    std::vector<std::string_view> ids;
    std::vector<int32_t> index_of(entries.size());
    for (const auto& [id, number] : entries) {
      index_of[number] = static_cast<int32_t>(ids.size());
      ids.push_back(id);
    }
    std::vector<int32_t> column = column_;
    for (int32_t& number : column) number = index_of[number];
    return {Vocabulary(ids), std::move(column)};
  }

 private:
  absl::flat_hash_map<std::string, int32_t> numbers_;
  std::vector<int32_t> column_;
};

}  // namespace

std::optional<std::pair<int64_t, int64_t>> Log::time_range() const {
  if (!has_times()) return std::nullopt;
  const auto [earliest, latest] = std::ranges::minmax(times_);
  return std::pair(earliest, latest);
}

int64_t Log::unknown_events() const { return std::ranges::count(item_indices_, -1); }

History Log::history(int32_t user) const {
  Require(user >= 0 && user < users_.size(), "Log", "no user has index ", user, " among ",
          users_.size());
  return History{item_indices_, times_}.Slice(offsets_[user], offsets_[user + 1] - offsets_[user]);
}

Log Log::WithItems(const Vocabulary& items) && {
  std::vector<int32_t> new_index(items_.size());
  for (int32_t item = 0; item < items_.size(); ++item)
    new_index[item] = items.Find(items_[item]).value_or(-1);
  for (int32_t& item : item_indices_) item = item < 0 ? item : new_index[item];
  items_ = items;
  return std::move(*this);
}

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

Log LogBuilder::Build(int64_t ticks_per_second) const {
  const std::vector<Timestamp>& times = events_->times;
  const size_t count = events_->users.size();
  Require(times.empty() || times.size() == count, "LogBuilder", "only ", times.size(), " of ",
          count, " events have times");
  Require(ticks_per_second > 0, "LogBuilder", "a second cannot have ", ticks_per_second, " ticks");
  Log log;
  std::vector<int32_t> users;
  std::vector<int32_t> items;
  std::tie(log.users_, users) = events_->users.Sort();
  std::tie(log.items_, items) = events_->items.Sort();

  // A counting sort by user, then a stable one by time within each.
  log.offsets_.assign(log.users_.size() + 1, 0);
  for (const int32_t user : users) ++log.offsets_[user + 1];
  std::partial_sum(log.offsets_.begin(), log.offsets_.end(), log.offsets_.begin());
  std::vector<int64_t> next = log.offsets_;
  std::vector<size_t> order(count);
  for (size_t event = 0; event < count; ++event) order[next[users[event]]++] = event;
  for (int32_t user = 0; !times.empty() && user < log.users_.size(); ++user) {
    std::stable_sort(order.begin() + log.offsets_[user], order.begin() + log.offsets_[user + 1],
                     [&](size_t a, size_t b) { return times[a] < times[b]; });
  }

  log.item_indices_.reserve(count);
  log.times_.reserve(times.size());
  for (const size_t event : order) {
    log.item_indices_.push_back(items[event]);
    if (!times.empty()) log.times_.push_back(times[event].ticks / ticks_per_second);
  }
  return log;
}

}  // namespace reel
