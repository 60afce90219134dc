#include "reel/serve/streams/seats.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace reel::internal {

Seats::Seats(std::shared_ptr<const Engine> engine, const StreamOptions& options, const Log& past,
             bool collapses_repeats)
    : slots_(std::move(engine), options),
      past_items_(IndicesIn(slots_.engine()->items(), past.items())),
      collapses_repeats_(collapses_repeats),
      seats_(slots_.size()) {
  slot_of_.reserve(seats_.size());
  for (int64_t slot = 0; slot < slots_.size(); ++slot)
    seats_[slot].turn = free_.insert(free_.end(), slot);
}

bool Seats::CanTake(std::span<const std::string_view> users) const {
  return users.size() <= free_.size() && std::ranges::none_of(users, [&](std::string_view user) {
           const auto found = slot_of_.find(user);
           return found != slot_of_.end() && seats_[found->second].taken;
         });
}

std::vector<int64_t> Seats::Take(std::span<const std::string_view> users) {
  std::vector<int64_t> slots(users.size(), -1);
  // First those who have a slot, so that none of theirs is given away.
  for (size_t i = 0; i < users.size(); ++i) {
    const auto found = slot_of_.find(users[i]);
    if (found == slot_of_.end()) continue;
    slots[i] = found->second;
    free_.splice(free_.end(), free_, seats_[slots[i]].turn);
  }
  auto next = free_.begin();
  for (size_t i = 0; i < users.size(); ++i) {
    if (slots[i] >= 0) continue;
    Seat& seat = seats_[slots[i] = *next++];
    if (const auto old = slot_of_.find(seat.user); old != slot_of_.end() && old->second == slots[i])
      slot_of_.erase(old);
    seat.valid = false;
    seat.user = users[i];
    slot_of_.emplace(seat.user, slots[i]);
  }
  // Nothing fails from here on.
  for (const int64_t slot : slots) {
    seats_[slot].taken = true;
    taken_.splice(taken_.end(), free_, seats_[slot].turn);
  }
  return slots;
}

void Seats::Release(int64_t slot, bool settled) {
  Seat& seat = seats_[slot];
  seat.taken = false;
  seat.valid = seat.valid && settled;
  // A flood of strangers then shares a few slots, and costs nobody else their caches.
  free_.splice(seat.has_events ? free_.end() : free_.begin(), taken_, seat.turn);
}

void Seats::Invalidate(std::string_view user) {
  if (const auto found = slot_of_.find(user); found != slot_of_.end())
    seats_[found->second].valid = false;
}

void Seats::Feed(int64_t slot, UserHistories& histories) {
  Seat& seat = seats_[slot];
  const RawEvents none;
  const RawEvents* own = histories.Use(seat.user);
  const RawEvents& added = own != nullptr ? *own : none;
  if (!seat.valid) FeedPast(slot, histories.past(), histories.PastOf(seat.user), added);
  FeedAdded(slot, added, std::numeric_limits<int64_t>::max());
  seat.valid = true;
}

void Seats::FeedPast(int64_t slot, const Log& log, const History& past, const RawEvents& added) {
  Seat& seat = seats_[slot];
  seat.has_events = false;
  seat.fed = 0;
  seat.last_item.clear();
  slots_.Replace(slot, StreamEvents(past.user));
  const auto index_of = [&](int32_t item) { return item < 0 ? item : past_items_[item]; };
  std::vector<int32_t> seen(past.also_seen.size());
  std::ranges::transform(past.also_seen, seen.begin(), index_of);
  slots_.events(slot).See(seen);
  for (int64_t event = 0; event < past.size(); ++event) {
    const int32_t item = past.items[event];
    const int64_t time = past.times.empty() ? RawEvent::kTimeless : past.times[event];
    FeedAdded(slot, added, time);
    Add(slot, {item < 0 ? "" : log.items()[item], time, past.TermsOf(event)}, index_of(item));
  }
}

void Seats::FeedAdded(int64_t slot, const RawEvents& added, int64_t time) {
  size_t& fed = seats_[slot].fed;
  for (size_t next = fed; next < added.end(); fed = next) {
    const RawEvent event = added.Next(next);
    if (event.time >= time) return;
    Add(slot, event, slots_.IndexOf(event.item));
  }
}

void Seats::Add(int64_t slot, const RawEvent& event, int32_t item) {
  Seat& seat = seats_[slot];
  if (event.only_seen) {
    slots_.events(slot).See({&item, 1});
    return;
  }
  if (collapses_repeats_) {
    if (seat.last_item == PlainSpelling(event.item)) return;
    seat.last_item = PlainSpelling(event.item);
  }
  seat.has_events = true;
  slots_.Add(slot, event.item, item, event.known_time(), event.details);
}

}  // namespace reel::internal
