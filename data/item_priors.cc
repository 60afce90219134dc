#include "reel/data/item_priors.h"

#include <cmath>
#include <functional>
#include <vector>

#include "reel/data/ages.h"

namespace reel {
namespace {

struct ItemTally {
  double weight = 0;
  // Of the steps that had it and have another after them, and of those which it came back soon
  // after.
  double chances = 0;
  double repeats = 0;
  // The last step that had it.
  int32_t user = -1;
  int64_t step = 0;
};

std::vector<ItemTally> TallyItems(const Split& split, const Ages& ages) {
  constexpr int64_t kSoon = 3;
  std::vector<ItemTally> tallies(split.log().items().size());
  std::vector<int32_t> items;
  for (int32_t user = 0; user < split.log().users().size(); ++user) {
    const History history = split.Training(user);
    for (int64_t place = 0, step = 0; place < history.size(); ++step) {
      const float weight = ages.WeightAt(history.TimeOf(place));
      place = split.pace().Read(history, place, items);
      for (const int32_t item : items) {
        ItemTally& tally = tallies[item];
        tally.weight += weight;
        tally.chances += place < history.size() ? 1 : 0;
        tally.repeats += tally.user == user && step - tally.step <= kSoon ? 1 : 0;
        tally.user = user;
        tally.step = step;
      }
    }
  }
  return tallies;
}

}  // namespace

Tensor PriorsOf(const Split& split, double half_life) {
  // A rate is taken as if the item had also had so many repeats at the usual rate. That keeps one
  // target from showing in its own item's prior.
  constexpr double kUsualRepeats = 5;
  const std::vector<ItemTally> tallies = TallyItems(split, Ages(split, half_life));
  const auto mean = [&](const auto& value_of) {
    double sum = 0;
    for (const ItemTally& tally : tallies) sum += value_of(tally);
    return sum / static_cast<double>(tallies.size());
  };
  // Each count is raised by a third of the mean count, so that a rare item is not ruled out.
  const double usual_weight = mean(std::mem_fn(&ItemTally::weight)) / 3;
  const auto log_weight = [&](const ItemTally& tally) {
    return std::log(tally.weight + usual_weight);
  };
  const double usual_log = mean(log_weight);
  const double chances = mean(std::mem_fn(&ItemTally::chances));
  const double usual_rate = chances > 0 ? mean(std::mem_fn(&ItemTally::repeats)) / chances : 0;

  Tensor priors = Tensor::Empty({std::ssize(tallies), kItemPriors}, DType::kF32, Device::Cpu());
  for (auto* row = priors.data<float>(); const ItemTally& tally : tallies) {
    row[kPopularity] = static_cast<float>(log_weight(tally) - usual_log);
    row[kRepeatRate] = static_cast<float>(
        std::log((tally.repeats + kUsualRepeats) / (usual_rate * tally.chances + kUsualRepeats)));
    row += kItemPriors;
  }
  return priors;
}

}  // namespace reel
