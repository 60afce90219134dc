#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "reel/data/vocabulary.h"

namespace reel {

// A view of one user's events, oldest first.
struct History {
  // Indices into a vocabulary, or -1 for an item outside it.
  std::span<const int32_t> items;
  // Unix seconds. Empty if there are none.
  std::span<const int64_t> times;
  // When the next item is asked for, if later than the last event. Only `request` models read it.
  std::optional<int64_t> request_time;

  int64_t size() const { return std::ssize(items); }
  History Slice(int64_t begin, int64_t count) const {
    return {items.subspan(begin, count), times.empty() ? times : times.subspan(begin, count)};
  }
};

// Who chose which item when, grouped by user and sorted by time.
class Log {
 public:
  const Vocabulary& users() const { return users_; }
  const Vocabulary& items() const { return items_; }
  int64_t events() const { return std::ssize(item_indices_); }
  // Those whose item is outside the vocabulary.
  int64_t unknown_events() const;
  bool has_times() const { return !times_.empty(); }
  // Events whose time, at its full precision, is that of their user's event before.
  int64_t ties() const { return ties_; }

  // The earliest and the latest time, if there are any.
  std::optional<std::pair<int64_t, int64_t>> time_range() const;

  History history(int32_t user) const;

  // The same events, indexed by another vocabulary, such as a trained model's.
  Log WithItems(const Vocabulary& items) &&;

 private:
  friend class LogBuilder;

  Vocabulary users_;
  Vocabulary items_;
  std::vector<int64_t> offsets_ = {0};
  std::vector<int32_t> item_indices_;
  std::vector<int64_t> times_;
  int64_t ties_ = 0;
};

// A moment in Unix time.
struct Timestamp {
  int64_t seconds = 0;
  int32_t nanoseconds = 0;

  friend auto operator<=>(const Timestamp&, const Timestamp&) = default;
};

// The filters that look beyond one event. Both hold at once in the result.
struct Thinning {
  // The fewest events that a user or an item must have.
  int64_t k_core = 0;
  // Keeps only the first of a user's consecutive events with one item.
  bool collapse_repeats = false;
};

// How many events each of them removed.
struct Thinned {
  int64_t outside_core = 0;
  int64_t repeats = 0;
};

// Collects events in any order. Either all of them have times, or none does.
class LogBuilder {
 public:
  LogBuilder();
  ~LogBuilder();
  LogBuilder(const LogBuilder&) = delete;
  LogBuilder& operator=(const LogBuilder&) = delete;

  void Add(std::string_view user, std::string_view item);
  void Add(std::string_view user, std::string_view item, Timestamp time);
  // Gives each event so far its time, for a reader that knows them only at the end.
  void SetTimes(std::vector<Timestamp> times);

  // Keeps the events at `places`, counted from 0, as if they had been added in that order.
  void Reorder(const std::vector<size_t>& places);

  Thinned Thin(const Thinning& thinning);

  // Sorts each user's events by time, keeping ties in the order that they were added.
  Log Build() const;

 private:
  struct Events;
  std::unique_ptr<Events> events_;
};

}  // namespace reel
