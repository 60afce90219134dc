#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "reel/data/terms.h"

namespace reel::internal {

// An event in terms that depend on no model.
struct RawEvent {
  // Stands for no time, and so comes before any.
  static constexpr int64_t kTimeless = std::numeric_limits<int64_t>::min();

  std::optional<int64_t> known_time() const {
    return time == kTimeless ? std::nullopt : std::optional(time);
  }

  std::string_view item;
  int64_t time = kTimeless;
  std::span<const Term> details;
  bool only_seen = false;
};

// One user's events in order of time, packed end to end. A place is where an event starts.
class RawEvents {
 public:
  // Puts it after those of its time. It must not view these events.
  void Insert(const RawEvent& event);
  // Forgets the oldest, until the rest take at most `bytes`.
  void KeepLatest(int64_t bytes);

  // The event at `place`, which it moves on to the next. It lasts until these change.
  RawEvent Next(size_t& place) const;
  size_t end() const { return words_.size(); }

  int64_t last_time() const { return last_time_; }
  int64_t bytes() const { return static_cast<int64_t>(words_.size() * sizeof(Term)); }
  int64_t reserved_bytes() const { return static_cast<int64_t>(words_.capacity() * sizeof(Term)); }

 private:
  // Each event has a word for its time and one for its sizes, and then its terms and its item's id.
  std::vector<Term> words_;
  int64_t last_time_ = RawEvent::kTimeless;
};

}  // namespace reel::internal
