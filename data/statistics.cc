#include "reel/data/statistics.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace reel {

LogStatistics StatisticsOf(const Log& log) {
  LogStatistics statistics;
  std::vector<int64_t> lengths;
  std::vector<int64_t> counts(log.items().size());
  std::vector<int32_t> latest_user(log.items().size(), -1);
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History history = log.history(user);
    lengths.push_back(history.size());
    int32_t previous = -1;
    for (const int32_t item : history.items) {
      const bool follows_itself = std::exchange(previous, item) == item;
      if (item < 0) continue;
      ++counts[item];
      if (std::exchange(latest_user[item], user) == user) ++statistics.repeats;
      if (follows_itself) ++statistics.consecutive_repeats;
    }
  }
  statistics.rare_items = std::ranges::count_if(counts, [](int64_t count) { return count < 3; });
  if (lengths.empty()) return statistics;
  std::ranges::sort(lengths);
  statistics.shortest = lengths.front();
  statistics.median = lengths[(lengths.size() - 1) / 2];
  statistics.percentile_90 = lengths[(9 * lengths.size() - 1) / 10];
  statistics.longest = lengths.back();
  statistics.mean = static_cast<double>(log.events()) / static_cast<double>(lengths.size());
  return statistics;
}

}  // namespace reel
