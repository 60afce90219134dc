#include "reel/data/log.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "reel/core/error.h"

namespace reel {

std::optional<std::pair<int64_t, int64_t>> Log::time_range() const {
  if (!has_times()) return std::nullopt;
  std::pair range(parts_.times[0], parts_.times[0]);
  for (int32_t user = 0; user < users().size(); ++user) {
    range = {std::min(range.first, parts_.times[parts_.offsets[user]]),
             std::max(range.second, parts_.times[parts_.offsets[user + 1] - 1])};
  }
  return range;
}

int64_t Log::unknown_events() const { return std::ranges::count(*parts_.item_indices, -1); }

History Log::history(int32_t user) const {
  Require(user >= 0 && user < users().size(), "Log", "no user has index ", user, " among ",
          users().size());
  const int64_t first = parts_.offsets[user];
  return History{*parts_.item_indices, *parts_.times}.Slice(first,
                                                            parts_.offsets[user + 1] - first);
}

Log Log::WithItems(const Vocabulary& items) const {
  const Vocabulary& own = parts_.items;
  if (items == own) return *this;
  std::vector<int32_t> new_index(own.size());
  for (int32_t item = 0, other = 0; item < own.size(); ++item) {
    while (other < items.size() && items[other] < own[item]) ++other;
    new_index[item] = other < items.size() && items[other] == own[item] ? other : -1;
  }
  std::vector<int32_t> indices(events());
  std::ranges::transform(*parts_.item_indices, indices.begin(),
                         [&](int32_t item) { return item < 0 ? item : new_index[item]; });
  internal::LogParts parts = parts_;
  parts.items = items;
  parts.item_indices = SharedArray<int32_t>::Of(std::move(indices));
  return Log(parts);
}

}  // namespace reel
