#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reel/data/events.h"

namespace reel::internal {

// A stream's events whose items the model does not know. They are kept by their raw ids, since the
// next model may know them. No catalogue bounds those ids, so the limits here do.
class UnknownEvents {
 public:
  // Of events, and again of earlier ids. The oldest make room.
  static constexpr size_t kMostKept = 1024;
  // A longer id is only counted.
  static constexpr size_t kLongestId = 1024;

  struct Event {
    std::string id;
    // How many known events of the window come before it.
    int64_t place = 0;
  };

  // What Add changes, for taking that back.
  struct Mark {
    int64_t count = 0;
    size_t events = 0;
  };

  // After `count` events of which nothing was kept.
  explicit UnknownEvents(int64_t count = 0) : count_(count) {}

  // It may pass the limit until the next Drop.
  void Add(std::string_view id, OneEvent event, int64_t place);
  // For an event from before the window.
  void AddEarlier(std::string_view id);
  Mark mark() const { return {count_, count_ == 0 ? 0 : events_.size()}; }
  void Rewind(Mark mark);
  void SetAllTimes(int64_t time) { std::ranges::fill(columns_.times, time); }

  // Follows a window that drops its oldest `known` events, which may be none. Of the events before
  // the last of those, and of any beyond the limit, it keeps only the ids.
  void Drop(int64_t known);
  // After this, that cannot fail.
  void PrepareToDrop(int64_t known);

  // Of all events, kept or not.
  int64_t count() const { return count_; }
  // All are oldest first, and the ids are distinct.
  std::span<const Event> events() const { return events_; }
  History columns() const { return columns_.view(); }
  std::span<Details> details() { return columns_.details; }
  std::span<const std::string> earlier() const { return earlier_; }

 private:
  // How many events Drop takes.
  size_t Leaving(int64_t known) const;
  void Remember(std::string id);

  // Most streams have none, and are spared the cache misses of looking any further.
  int64_t count_;
  std::vector<Event> events_;
  EventList columns_;
  std::vector<std::string> earlier_;
};

}  // namespace reel::internal
