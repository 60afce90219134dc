#include "reel/train/internal/held_out.h"

#include <algorithm>

#include "reel/core/random.h"

namespace reel::internal {

HeldOutEvents SampleOf(HeldOutEvents events, int64_t most) {
  const int64_t users = std::ssize(events.users);
  if (most == 0 || users <= most) return events;
  HeldOutEvents sample;
  Random random(0);
  for (int64_t user = 0; user < users; ++user) {
    if (random.Below(users - user) >= most - std::ssize(sample.users)) continue;
    sample.histories.push_back(events.histories[user]);
    sample.targets.push_back(events.targets[user]);
    sample.users.push_back(events.users[user]);
  }
  return sample;
}

std::vector<int32_t> ShareOut(const Ranks& ranks, std::span<const History> histories, int64_t width,
                              const ShareScorer& score) {
  const size_t first = histories.size() * ranks.rank() / ranks.size();
  const size_t end = histories.size() * (ranks.rank() + 1) / ranks.size();
  std::vector<int32_t> all(histories.size() * width);
  if (first < end)
    std::ranges::copy(score(first, histories.subspan(first, end - first)), &all[first * width]);
  ranks.Sum(Tensor::Borrow(all.data(), {std::ssize(all)}));
  return all;
}

}  // namespace reel::internal
