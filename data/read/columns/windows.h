#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "reel/data/read/columns/event_layout.h"

namespace reel::internal {

// A row that has an event and the latest items before it, as the samples of a benchmark do.
struct Window {
  Window(const EventText& event, Fields earlier_items, Fields earlier_times);

  std::string user;
  // The row's own is the last of each. There may be no other time.
  Fields items;
  Fields times;
  std::optional<std::string> rating;
  std::optional<std::string> type;
  std::optional<std::string> order;
  bool negative_quantity;
  std::string details;
};

// Puts overlapping windows together again, so that each event counts once. An earlier item counts
// unless a window before had it.
class Windows {
 public:
  bool empty() const { return by_user_.empty(); }
  void Add(const Window& window) { by_user_[window.user].push_back(window); }

  // Calls `visit` for each user's events, oldest first.
  void ForEachEvent(absl::FunctionRef<void(const EventText&)> visit);

 private:
  std::map<std::string, std::vector<Window>> by_user_;
};

}  // namespace reel::internal
