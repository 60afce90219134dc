#include "reel/data/log.h"

#include <algorithm>
#include <utility>

#include "reel/core/error.h"

namespace reel {

std::optional<std::pair<int64_t, int64_t>> Log::time_range() const {
  if (!has_times()) return std::nullopt;
  const auto [earliest, latest] = std::ranges::minmax(times_);
  return std::pair(earliest, latest);
}

int64_t Log::unknown_events() const { return std::ranges::count(item_indices_, -1); }

History Log::history(int32_t user) const {
  Require(user >= 0 && user < users_.size(), "Log", "no user has index ", user, " among ",
          users_.size());
  return History{item_indices_, times_}.Slice(offsets_[user], offsets_[user + 1] - offsets_[user]);
}

Log Log::WithItems(const Vocabulary& items) && {
  std::vector<int32_t> new_index(items_.size());
  for (int32_t item = 0; item < items_.size(); ++item)
    new_index[item] = items.Find(items_[item]).value_or(-1);
  for (int32_t& item : item_indices_) item = item < 0 ? item : new_index[item];
  items_ = items;
  return std::move(*this);
}

}  // namespace reel
