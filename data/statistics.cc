#include "reel/data/statistics.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "reel/core/internal/threads.h"

namespace reel {
namespace {

constexpr uint8_t kCommon = 3;

// Counts the repeats of users `begin` to `end`, and each item's events until it is common.
LogStatistics CountEvents(const Log& log, int64_t begin, int64_t end,
                          std::vector<std::atomic<uint8_t>>& counts) {
  LogStatistics statistics;
  std::vector<bool> seen(log.items().size());
  for (int64_t user = begin; user < end; ++user) {
    const std::span<const int32_t> items = log.history(static_cast<int32_t>(user)).items;
    int32_t previous = -1;
    for (const int32_t item : items) {
      const bool follows_itself = std::exchange(previous, item) == item;
      if (item < 0) continue;
      if (counts[item].load(std::memory_order_relaxed) < kCommon) ++counts[item];
      if (seen[item]) ++statistics.repeats;
      if (follows_itself) ++statistics.consecutive_repeats;
      seen[item] = true;
    }
    for (const int32_t item : items) {
      if (item >= 0) seen[item] = false;
    }
  }
  return statistics;
}

}  // namespace

LogStatistics StatisticsOf(const Log& log, int64_t threads) {
  LogStatistics statistics;
  const int32_t users = log.users().size();
  std::vector<std::atomic<uint8_t>> counts(log.items().size());
  std::mutex mutex;
  internal::RunInPieces(internal::ThreadsFor(threads), users, [&](int64_t begin, int64_t end) {
    const LogStatistics part = CountEvents(log, begin, end, counts);
    const std::scoped_lock lock(mutex);
    statistics.repeats += part.repeats;
    statistics.consecutive_repeats += part.consecutive_repeats;
  });
  statistics.rare_items =
      std::ranges::count_if(counts, [](const auto& count) { return count < kCommon; });
  if (users == 0) return statistics;

  std::vector<int64_t> lengths(users);
  for (int32_t user = 0; user < users; ++user) lengths[user] = log.history(user).size();
  const auto nth = [&](size_t rank) {
    std::ranges::nth_element(lengths, lengths.begin() + rank);
    return lengths[rank];
  };
  statistics.shortest = std::ranges::min(lengths);
  statistics.median = nth((lengths.size() - 1) / 2);
  statistics.percentile_90 = nth((9 * lengths.size() - 1) / 10);
  statistics.longest = std::ranges::max(lengths);
  statistics.mean = static_cast<double>(log.events()) / users;
  return statistics;
}

}  // namespace reel
