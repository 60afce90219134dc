#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/data/vocabulary.h"
#include "reel/serve/streams/unknown_events.h"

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
    UnknownEvents::Mark unknown;
    std::optional<int64_t> time;
  };

  // Also has the processor fetch what Add will write.
  Mark PrepareToAdd() const {
    ForEachColumn([](const auto& column) { __builtin_prefetch(column.data() + column.size(), 1); },
                  known_);
    return {known_.size(), unknown_.mark(), time_};
  }
  // `item` is the model's index of `id`, or -1 if it has none.
  void Add(std::string_view id, int32_t item, std::optional<int64_t> time);
  void Rewind(const Mark& mark);

  // Of the oldest `count` events, keeps only which items they had. It also brings the unknown ones
  // within their bounds.
  void Drop(int64_t count);
  // After this, that cannot fail.
  void PrepareToDrop(int64_t count);

  // The known events that have not been dropped, with the others' items as `also_seen`. Its request
  // is at time().
  History window() const {
    History window = known_.view();
    window.request_time = time_;
    window.also_seen = earlier_;
    return window;
  }
  // Of the last event of any kind. Until one has had a time, all are at 0.
  std::optional<int64_t> time() const { return time_; }
  int64_t unknown_events() const { return unknown_.count(); }

  // docs/files.md gives the format.
  std::string Save(const Vocabulary& items) const;
  static absl::StatusOr<StreamEvents> Restore(std::string_view saved, const Vocabulary& items);

 private:
  void Keep(std::string_view id, OneEvent event);
  void SetAllTimes(int64_t time);

  EventList known_;
  std::optional<int64_t> time_;
  // The items of the dropped events, ascending.
  std::vector<int32_t> earlier_;
  UnknownEvents unknown_;
};

}  // namespace reel::internal
