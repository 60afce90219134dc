#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/data/habits.h"
#include "reel/data/vocabulary.h"
#include "reel/serve/streams/unknown_events.h"

namespace reel::internal {

// Which of a stream's events the model sees.
struct WindowRule {
  // How many of a window's events are to be dropped. It does not depend on how they were batched.
  int64_t Dropped(const History& window) const {
    const int64_t steps = window.size() <= max_len ? 0 : pace.Count(window);
    return steps <= max_len ? 0
                            : pace.After(window, 0, (steps - max_len + slide - 1) / slide * slide);
  }

  // Both count steps.
  int64_t max_len;
  int64_t slide;
  Pace pace;
  // Whether the model reads the habits of what was dropped.
  bool keeps_habits;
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

  StreamEvents() = default;
  // Of a user with these features.
  explicit StreamEvents(std::span<const Term> user);

  // Also has the processor fetch what Add will write.
  Mark PrepareToAdd() const {
    __builtin_prefetch(known_.items.data() + known_.size(), 1);
    __builtin_prefetch(known_.times.data() + known_.size(), 1);
    return {known_.size(), unknown_.mark(), time_};
  }
  // `item` is the model's index of `id`, or -1 if it has none.
  void Add(std::string_view id, int32_t item, std::optional<int64_t> time,
           std::span<const Term> details);
  void Rewind(const Mark& mark);
  // Has the known ones among `items` count as seen, although the model is not shown them.
  void See(std::span<const int32_t> items);

  // Of the oldest `count` events, keeps only which items they had, and any habits. It also brings
  // the unknown ones within their bounds.
  void Drop(int64_t count);
  // It must come first, and then that cannot fail.
  void PrepareToDrop(int64_t count, const WindowRule& rule);

  // The known events that have not been dropped, with the others' items as `also_seen`. Its request
  // is at time().
  History window() const {
    History window = known_.view();
    window.request_time = time_;
    window.also_seen = earlier_;
    window.earlier = habits_.get();
    if (features_ == nullptr) return window;
    window.detail_terms = &features_->details;
    window.user = features_->user;
    return window;
  }
  // Of the last event of any kind. Until one has had a time, all are at 0.
  std::optional<int64_t> time() const { return time_; }
  int64_t unknown_events() const { return unknown_.count(); }

  // docs/files.md gives the format.
  std::string Save(const Vocabulary& items) const;
  static absl::StatusOr<StreamEvents> Restore(std::string_view saved, const Vocabulary& items,
                                              const WindowRule& rule);

 private:
  // Most streams have none.
  struct OwnFeatures {
    std::vector<Term> user;
    // It also has those of events that are gone, until they are as many as the rest.
    TermLists details = TermLists::ForDetails();
  };

  void Keep(std::string_view id, OneEvent event);
  Details KeepDetails(std::span<const Term> terms);
  void ForgetUnusedDetails();
  void SetAllTimes(int64_t time);

  EventList known_;
  std::optional<int64_t> time_;
  std::unique_ptr<OwnFeatures> features_;
  // The items of the dropped events, ascending.
  std::vector<int32_t> earlier_;
  UnknownEvents unknown_;
  // Theirs too, if the rule keeps them, and what they become at the next Drop.
  std::shared_ptr<const Habits> habits_;
  std::shared_ptr<const Habits> next_habits_;
};

}  // namespace reel::internal
