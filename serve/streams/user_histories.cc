#include "reel/serve/streams/user_histories.h"

#include <algorithm>

namespace reel::internal {

History UserHistories::PastOf(std::string_view user) const {
  if (const std::optional<int32_t> index = past_.users().Find(user)) return past_.history(*index);
  const FeatureTable& table = past_.arrays().user_table;
  const std::optional<int32_t> row = table.ids().Find(user);
  return row ? History{.user = table.rows()[*row]} : History();
}

const RawEvents* UserHistories::Use(std::string_view user) {
  const auto found = by_id_.find(user);
  if (found == by_id_.end()) return nullptr;
  users_.splice(users_.end(), users_, found->second);
  return &found->second->events;
}

int64_t UserHistories::LastTime(std::string_view user) const {
  const std::span times = PastOf(user).times;
  const auto found = by_id_.find(user);
  return std::max(times.empty() ? RawEvent::kTimeless : times.back(),
                  found == by_id_.end() ? RawEvent::kTimeless : found->second->events.last_time());
}

void UserHistories::Add(std::string_view user, RawEvent event) {
  const int64_t last_time = LastTime(user);
  if (!event.known_time()) {
    event.time = last_time;
  } else if (event.time <= last_time && IsInPast(PastOf(user), event)) {
    return;
  }
  User& own = UseOrMake(user);
  const int64_t before = own.bytes();
  own.events.Insert(event);
  const bool is_too_long = own.events.bytes() > limits_.bytes_of_one;
  if (is_too_long) own.events.KeepLatest(limits_.bytes_of_one / 4 * 3);
  if (is_too_long || event.time < last_time) on_rewrite_(user);
  bytes_ += own.bytes() - before;
  while (bytes_ > limits_.bytes) ForgetLeastUsed();
}

bool UserHistories::IsInPast(const History& past, const RawEvent& event) const {
  const std::optional<int32_t> item = past_.items().Find(event.item);
  const auto same_time = std::ranges::equal_range(past.times, event.time);
  const std::span items =
      past.items.subspan(same_time.begin() - past.times.begin(), same_time.size());
  return item && std::ranges::find(items, *item) != items.end();
}

UserHistories::User& UserHistories::UseOrMake(std::string_view user) {
  if (Use(user) != nullptr) return users_.back();
  // Apart, so that a failure leaves the list and the map in step.
  std::list<User> made = {User{.id = std::string(user)}};
  by_id_.emplace(made.front().id, made.begin());
  users_.splice(users_.end(), made);
  bytes_ += users_.back().bytes();
  return users_.back();
}

void UserHistories::ForgetLeastUsed() {
  const User& user = users_.front();
  on_rewrite_(user.id);
  bytes_ -= user.bytes();
  by_id_.erase(user.id);
  users_.pop_front();
  ++forgotten_;
}

}  // namespace reel::internal
