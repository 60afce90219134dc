#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include <absl/container/flat_hash_map.h>

#include "reel/data/log.h"
#include "reel/serve/streams/raw_events.h"

namespace reel::internal {

// All that is known of some users, whatever the model: a log, and the events that were added to it.
// Users go by the plain spelling of their ids. It is for one thread at a time.
class UserHistories {
 public:
  struct Limits {
    int64_t bytes = 0;
    int64_t bytes_of_one = 0;
  };

  // `on_rewrite(user)` is told whenever a history changes in any way but by growing at its end.
  UserHistories(Log past, Limits limits, std::function<void(std::string_view)> on_rewrite)
      : past_(std::move(past)), limits_(limits), on_rewrite_(std::move(on_rewrite)) {}

  const Log& past() const { return past_; }
  // What the log has of a user, which may be only features, or nothing.
  History PastOf(std::string_view user) const;
  // The events that were added, or null. It counts as a use.
  const RawEvents* Use(std::string_view user);
  // Of either kind of event.
  int64_t LastTime(std::string_view user) const;

  // One without a time gets the user's last. One that the log has already is passed over.
  void Add(std::string_view user, RawEvent event);

  int64_t users() const { return std::ssize(users_); }
  int64_t bytes() const { return bytes_; }
  int64_t forgotten() const { return forgotten_; }

 private:
  struct User {
    // With its share of the list and of the map.
    int64_t bytes() const { return 192 + std::ssize(id) + events.reserved_bytes(); }

    std::string id;
    RawEvents events;
  };

  bool IsInPast(const History& past, const RawEvent& event) const;
  User& UseOrMake(std::string_view user);
  void ForgetLeastUsed();

  Log past_;
  Limits limits_;
  std::function<void(std::string_view)> on_rewrite_;
  // The least recently used comes first.
  std::list<User> users_;
  absl::flat_hash_map<std::string_view, std::list<User>::iterator> by_id_;
  int64_t bytes_ = 0;
  int64_t forgotten_ = 0;
};

}  // namespace reel::internal
