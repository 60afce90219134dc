#include "reel/data/synthetic.h"

#include <cmath>
#include <numeric>
#include <string>
#include <unordered_set>
#include <vector>

#include "reel/core/error.h"
#include "reel/core/random.h"

namespace reel {
namespace {

constexpr int64_t kMinute = 60;
constexpr int64_t kDay = kMinute * 60 * 24;
constexpr int64_t kStart = 1'700'000'000;
constexpr double kBreakChance = 0.35;

std::vector<int64_t> RandomPermutation(int64_t size, Random& random) {
  std::vector<int64_t> permutation(size);
  std::iota(permutation.begin(), permutation.end(), 0);
  random.Shuffle(std::span(permutation));
  return permutation;
}

// Item k is about as likely as 1 / (k + 1).
int64_t PopularItem(int64_t items, Random& random) {
  const auto rank =
      static_cast<int64_t>(std::pow(static_cast<double>(items + 1), random.Uniform()));
  return std::min(rank, items) - 1;
}

}  // namespace

void SyntheticLogOptions::Declare(Keys keys) {
  keys.Add("users", users, {1, 1'000'000'000}, "How many users there are.");
  keys.Add("items", items, {2, 1'000'000'000}, "How many items there are to choose from.");
  keys.Add("min_len", min_len, {1, 1'000'000}, "The fewest events of a user.");
  keys.Add("max_len", max_len, {1, 1'000'000}, "The most events of a user.");
  keys.Add("noise", noise, {0, 1}, "The share of events that follow popularity alone.");
  keys.Add("seed", seed, {}, "Decides everything else.");
  keys.Check(
      "max_len", [this] { return min_len <= max_len && max_len <= items; },
      "it must lie between min_len and items");
}

Log GenerateLog(const SyntheticLogOptions& options) {
  Require(
      0 < options.min_len && options.min_len <= options.max_len && options.max_len <= options.items,
      "GenerateLog", "cannot draw ", options.min_len, " to ", options.max_len, " of ",
      options.items, " items");
  Random random(options.seed);
  const std::vector<int64_t> within_visit = RandomPermutation(options.items, random);
  const std::vector<int64_t> after_break = RandomPermutation(options.items, random);

  LogBuilder builder;
  for (int64_t user = 1; user <= options.users; ++user) {
    const int64_t length = options.min_len + random.Below(options.max_len - options.min_len + 1);
    int64_t time = kStart + random.Below(30 * kDay);
    int64_t item = PopularItem(options.items, random);
    bool opens_visit = false;
    for (std::unordered_set<int64_t> seen; std::ssize(seen) < length;) {
      while (!seen.insert(item).second) item = PopularItem(options.items, random);
      builder.Add("user" + std::to_string(user), "item" + std::to_string(item + 1), {time});
      const int64_t successor = (opens_visit ? after_break : within_visit)[item];
      item = random.Uniform() < options.noise ? PopularItem(options.items, random) : successor;
      opens_visit = random.Uniform() < kBreakChance;
      time += opens_visit ? kDay + random.Below(6 * kDay) : kMinute + random.Below(9 * kMinute);
    }
  }
  return builder.Build();
}

}  // namespace reel
