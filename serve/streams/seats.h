#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "reel/serve/streams/stream_slots.h"
#include "reel/serve/streams/user_histories.h"

namespace reel::internal {

// Which user has which of one model's slots, and how much of their history it has been given. It is
// for one thread at a time, but a slot that has been taken is the taker's own until it is released.
class Seats {
 public:
  // `past` is that of the histories to come.
  Seats(std::shared_ptr<const Engine> engine, const StreamOptions& options, const Log& past,
        bool collapses_repeats);

  StreamSlots& slots() { return slots_; }
  int64_t seated_users() const { return std::ssize(slot_of_); }

  // The users are distinct.
  bool CanTake(std::span<const std::string_view> users) const;
  // Their slots, from those who were least recently used if need be.
  std::vector<int64_t> Take(std::span<const std::string_view> users);
  // Adds to a slot that has been taken what it lacks of its user's history.
  void Feed(int64_t slot, UserHistories& histories);
  // A slot that has not `settled` starts afresh next time.
  void Release(int64_t slot, bool settled);

  // So does this user's, if they have one.
  void Invalidate(std::string_view user);

 private:
  struct Seat {
    std::string user;
    bool taken = false;
    bool valid = false;
    // Whether its user has any event.
    bool has_events = false;
    // The place in their RawEvents that it has reached, and the last item that the model is shown.
    size_t fed = 0;
    std::string last_item;
    // In `free_`, or in `taken_`.
    std::list<int64_t>::iterator turn;
  };

  void Add(int64_t slot, const RawEvent& event, int32_t item);
  // Starts a slot afresh with `past`, and with those of the `added` events that lie among it.
  void FeedPast(int64_t slot, const Log& log, const History& past, const RawEvents& added);
  // Goes on with those before `time`.
  void FeedAdded(int64_t slot, const RawEvents& added, int64_t time);

  StreamSlots slots_;
  // The model's index of each of the past's items, or -1.
  std::vector<int32_t> past_items_;
  bool collapses_repeats_;
  std::vector<Seat> seats_;
  absl::flat_hash_map<std::string_view, int64_t> slot_of_;
  // The first is the next to be given to another user.
  std::list<int64_t> free_;
  std::list<int64_t> taken_;
};

}  // namespace reel::internal
