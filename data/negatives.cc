#include "reel/data/negatives.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string_view>

#include "reel/core/error.h"

namespace reel {
namespace {

constexpr std::array<std::string_view, 3> kSources = {"uniform", "popularity", "batch"};

bool AreSources(const std::vector<std::string>& names) {
  return !names.empty() && std::ranges::all_of(names, [](std::string_view name) {
    return std::ranges::count(kSources, name) > 0;
  });
}

// Each name in the list has an equal share.
int64_t DrawsFrom(std::string_view source, const NegativesConfig& config) {
  const int64_t shares = std::ssize(config.from);
  int64_t draws = 0;
  for (int64_t i = 0; i < shares; ++i) {
    if (config.from[i] == source) draws += (config.count + i) / shares;
  }
  return draws;
}

// The log of the chance that so many draws all miss an item.
double LogMiss(int64_t draws, double share) {
  return draws == 0 ? 0 : static_cast<double>(draws) * std::log1p(-share);
}

}  // namespace

void NegativesConfig::Declare(Keys keys) {
  keys.Add("count", count, {0, 1 << 20},
           "Negatives in a step of a sampled softmax. All rows share them. 0 takes 4,096.");
  keys.Add("from", from,
           "How negatives are drawn, in equal shares: `uniform` over the items, by `popularity`, "
           "or from the targets of the `batch`.");
  keys.Check(
      "from", [this] { return AreSources(from); },
      "it must list one or more of uniform, popularity and batch");
}

NegativeSampler::NegativeSampler(const Split& split, const NegativesConfig& config)
    : split_(split),
      uniform_draws_(DrawsFrom(kSources[0], config)),
      popular_draws_(DrawsFrom(kSources[1], config)),
      batch_draws_(DrawsFrom(kSources[2], config)),
      items_(AliasTable(split.TrainingCounts())) {
  Require(config.count > 0 && AreSources(config.from) && !items_.empty(), "NegativeSampler",
          "it needs items, a positive count, and known sources");
}

// In whole numbers, so that an item without events is never drawn.
std::vector<NegativeSampler::Item> NegativeSampler::AliasTable(const std::vector<int64_t>& counts) {
  const auto size = static_cast<int32_t>(counts.size());
  const int64_t total = std::max<int64_t>(std::reduce(counts.begin(), counts.end()), 1);
  const auto share_of = [&](int64_t part) {
    return static_cast<float>(static_cast<double>(part) / static_cast<double>(total));
  };
  // Each entry has room for `total` of this.
  std::vector<int64_t> mass(size);
  std::vector<Item> items(size);
  std::vector<int32_t> light;
  std::vector<int32_t> heavy;
  for (int32_t item = 0; item < size; ++item) {
    mass[item] = counts[item] * size;
    items[item].share = share_of(counts[item]);
    (mass[item] < total ? light : heavy).push_back(item);
  }
  while (!light.empty() && !heavy.empty()) {
    const int32_t donor = heavy.back();
    const int32_t filled = light.back();
    light.pop_back();
    items[filled].keep = share_of(mass[filled]);
    items[filled].alias = donor;
    mass[donor] -= total - mass[filled];
    if (mass[donor] >= total) continue;
    heavy.pop_back();
    light.push_back(donor);
  }
  return items;
}

Negatives NegativeSampler::Draw(std::span<const BatchPlan> batches, Random random) const {
  const int64_t size = std::ssize(items_);
  std::vector<int32_t> items(uniform_draws_ + popular_draws_);
  for (int32_t& item : items) item = static_cast<int32_t>(random.Below(size));
  // Two short loops, in which the processor waits for many entries of a large table at once.
  std::vector<Item> entries(popular_draws_);
  for (int64_t i = 0; i < popular_draws_; ++i) entries[i] = items_[items[i]];
  for (int64_t i = 0; i < popular_draws_; ++i) {
    if (random.Uniform() >= entries[i].keep) items[i] = entries[i].alias;
  }
  DrawTargets(batches, random, items);
  std::erase(items, -1);  // targets outside the vocabulary

  // An item is among a batch's targets about as often as among all training events.
  const int64_t other_draws = std::ssize(items) - uniform_draws_;
  const double uniform_miss = LogMiss(uniform_draws_, 1 / static_cast<double>(size));
  std::vector<float> log_q(items.size());
  std::ranges::transform(items, log_q.begin(), [&](int32_t item) { return items_[item].share; });
  std::ranges::transform(log_q, log_q.begin(), [&](float share) {
    return static_cast<float>(std::log(-std::expm1(uniform_miss + LogMiss(other_draws, share))));
  });
  return {std::move(items), std::move(log_q)};
}

// Evenly spaced among the rows from a random start, so that no row is taken twice.
void NegativeSampler::DrawTargets(std::span<const BatchPlan> batches, Random& random,
                                  std::vector<int32_t>& items) const {
  if (batch_draws_ == 0) return;
  const int64_t rows = TokensIn(batches);
  const int64_t draws = std::min(batch_draws_, rows);
  // How far the next draw is from the start of the current crop, in rows times draws.
  int64_t ahead = rows > 0 ? random.Below(rows) : 0;
  for (const BatchPlan& batch : batches) {
    for (const Crop& crop : batch) {
      const History history = split_.Training(crop.user);
      const int64_t begin = split_.pace().After(history, 0, crop.first + 1);
      const int64_t events = split_.pace().After(history, begin, crop.length) - begin;
      for (; ahead < crop.length * draws; ahead += rows)
        items.push_back(history.items[begin + ahead * events / (crop.length * draws)]);
      ahead -= crop.length * draws;
    }
  }
}

}  // namespace reel
