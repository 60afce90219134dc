#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/data/log.h"

namespace reel::internal {

// Which of a stream's events the model sees.
struct WindowRule {
  // How many of `events` have been dropped. It does not depend on how they were batched.
  int64_t Dropped(int64_t events) const {
    return events <= max_len ? 0 : (events - max_len + slide - 1) / slide * slide;
  }

  int64_t max_len;
  int64_t slide;
};

// All that is known of one stream, on the host. The device's caches can be rebuilt from it.
class StreamEvents {
 public:
  // What Add changes, for taking that back.
  struct Mark {
    int64_t events = 0;
    int64_t unknown_events = 0;
    std::optional<int64_t> time;
  };

  // Also has the processor fetch what Add will write.
  Mark PrepareToAdd() const {
    __builtin_prefetch(items_.data() + items_.size(), 1);
    __builtin_prefetch(times_.data() + times_.size(), 1);
    return {std::ssize(items_), unknown_events_, time_};
  }
  // An item that the model does not know is -1.
  void Add(int32_t item, std::optional<int64_t> time);
  void Rewind(const Mark& mark);

  // Of the oldest `count` events, keeps only which items they had.
  void Drop(int64_t count);
  // After this, that cannot fail.
  void PrepareToDrop(int64_t count);

  // The known events that have not been dropped. Its request is at the last event of any kind.
  History window() const { return {items_, times_, time_}; }
  bool has_times() const { return time_.has_value(); }
  // The items of the dropped ones, ascending.
  std::span<const int32_t> earlier() const { return earlier_; }
  int64_t unknown_events() const { return unknown_events_; }

  // docs/files.md gives the format.
  std::string Save(const Vocabulary& items) const;
  static absl::StatusOr<StreamEvents> Restore(std::string_view saved, const Vocabulary& items);

 private:
  std::vector<int32_t> items_;
  std::vector<int64_t> times_;
  // Of the last event. Until one has had a time, all are at 0.
  std::optional<int64_t> time_;
  int64_t unknown_events_ = 0;
  std::vector<int32_t> earlier_;
};

}  // namespace reel::internal
