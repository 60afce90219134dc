#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>
#include <vector>

#include "reel/data/read/store/histories.h"

namespace reel::internal {
namespace {

auto EventsOf(const Histories& log, int32_t user) {
  return log.ItemsOf(user) | std::views::filter([](int32_t item) { return item >= 0; });
}

// Keeps the rows that pass `keeps(user, item, item_before)`, and returns how many did not. The item
// before is that of an event.
template <typename Keeps>
int64_t Filter(Histories& log, const Keeps& keeps) {
  int64_t place = 0;
  int64_t kept = 0;
  for (int32_t user = 0; user < log.users.size(); ++user) {
    int32_t item_before = -1;
    // Whether the time is still that of the latest event that was kept.
    bool tied = false;
    for (; place < log.offsets[user + 1]; ++place) {
      const int32_t item = log.item_indices[place];
      tied = tied && !log.tied.empty() && log.tied[place];
      if (!keeps(user, item, item < 0 ? item_before : std::exchange(item_before, item))) continue;
      if (!log.times.empty()) {
        log.times[kept] = log.times[place];
        log.tied[kept] = std::exchange(tied, true);
      }
      if (!log.detail_places.empty()) log.detail_places[kept] = log.detail_places[place];
      log.item_indices[kept++] = item;
    }
    log.offsets[user + 1] = kept;
  }
  return place - kept;
}

// The users or the items, with how many events each has left.
class Side {
 public:
  Side(Buffer<int64_t> degrees, int64_t k) : degrees_(std::move(degrees)), k_(k) {}

  bool holds(int32_t node) const { return degrees_[node] >= k_; }
  bool settled() const { return scanned_ && fallen_.empty(); }

  // Takes the events of the nodes that have fallen since the last call from the other side.
  template <typename Neighbours>
  void Propagate(const Neighbours& neighbours, Side& other) {
    const auto withdraw = [&](int32_t node) {
      for (const int32_t neighbour : neighbours(node)) {
        if (other.degrees_[neighbour]-- == k_ && other.scanned_) other.fallen_.push_back(neighbour);
      }
    };
    // At first most nodes may have fallen, which are too many to list.
    for (int32_t node = 0; !scanned_ && node < degrees_.size(); ++node) {
      if (!holds(node)) withdraw(node);
    }
    scanned_ = true;
    std::ranges::for_each(std::exchange(fallen_, {}), withdraw);
  }

 private:
  Buffer<int64_t> degrees_;
  int64_t k_;
  bool scanned_ = false;
  std::vector<int32_t> fallen_;
};

// The user of each event, by item.
class UsersByItem {
 public:
  UsersByItem(const Histories& log, const Buffer<int64_t>& counts)
      : starts_(counts.size() + 1), users_(log.events()) {
    // A start counts down from the item's end as its users are filled in.
    std::partial_sum(counts.begin(), counts.end(), starts_.begin());
    starts_[counts.size()] = counts.empty() ? 0 : starts_[counts.size() - 1];
    for (int32_t user = 0; user < log.users.size(); ++user) {
      for (const int32_t item : EventsOf(log, user)) users_[--starts_[item]] = user;
    }
  }

  std::span<const int32_t> operator()(int32_t item) const {
    return {users_.begin() + starts_[item], users_.begin() + starts_[item + 1]};
  }

 private:
  Buffer<int64_t> starts_;
  Buffer<int32_t> users_;
};

// Removes events until each user and each item has `k` or none, and returns how many. Each one that
// falls below `k` is visited once.
int64_t Peel(int64_t k, Histories& log) {
  if (k <= 1) return 0;
  Buffer<int64_t> lengths(log.users.size());
  Buffer<int64_t> counts(log.items.size());
  for (int32_t user = 0; user < log.users.size(); ++user) {
    for (const int32_t item : EventsOf(log, user)) {
      ++lengths[user];
      ++counts[item];
    }
  }
  const UsersByItem users_of(log, counts);
  Side users(std::move(lengths), k);
  Side items(std::move(counts), k);
  while (!users.settled() || !items.settled()) {
    users.Propagate([&](int32_t user) { return EventsOf(log, user); }, items);
    items.Propagate(users_of, users);
  }
  return Filter(log, [&](int32_t user, int32_t item, int32_t /*item_before*/) {
    return item < 0 || (users.holds(user) && items.holds(item));
  });
}

int64_t Collapse(Histories& log) {
  return Filter(log, [](int32_t /*user*/, int32_t item, int32_t before) {
    return item < 0 || item != before;
  });
}

}  // namespace

void DropUnusedIds(Histories& histories) {
  histories.users.Keep([&](int32_t user, int32_t new_index) {
    if (histories.offsets[user + 1] == histories.offsets[new_index]) return false;
    histories.offsets[new_index + 1] = histories.offsets[user + 1];
    return true;
  });
  const std::span<int32_t> events = std::span(histories.item_indices).first(histories.events());
  // First whether each item occurs.
  const Buffer<int32_t> new_indices(histories.items.size());
  for (const int32_t item : events) new_indices[item < 0 ? ~item : item] = 1;
  histories.items.Keep([&](int32_t item, int32_t new_index) {
    return std::exchange(new_indices[item], new_index) != 0;
  });
  for (int32_t& item : events) item = Renumbered(item, new_indices);
}

void RemoveDroppedRows(Histories& histories) {
  Filter(histories, [](int32_t /*user*/, int32_t item, int32_t /*before*/) { return item >= 0; });
  DropUnusedIds(histories);
}

Thinned Thin(const Thinning& thinning, Histories& histories) {
  Thinned thinned;
  // Dropping a rare item can bring two events of another together, and collapsing those can make
  // that one rare.
  for (bool first = true;; first = false) {
    const int64_t repeats = thinning.collapse_repeats ? Collapse(histories) : 0;
    const int64_t peeled = first || repeats > 0 ? Peel(thinning.k_core, histories) : 0;
    thinned = {thinned.outside_core + peeled, thinned.repeats + repeats};
    if (peeled == 0) break;
  }
  if (thinned.outside_core > 0) DropUnusedIds(histories);
  return thinned;
}

}  // namespace reel::internal
