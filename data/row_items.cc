#include "reel/data/row_items.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "reel/core/random.h"

namespace reel {
namespace {

// Further on, a step's weight in the token-order loss would be under a thousandth.
int64_t StepsAhead(const ListOptions& options) { return std::min<int64_t>(options.window, 7); }

}  // namespace

StepIndex::StepIndex(const Split& split, const ListOptions& options, int64_t max_len) {
  std::vector<int32_t> had_by(options.repeats ? split.log().items().size() : 0, -1);
  for (int32_t user = 0; user < split.log().users().size(); ++user) {
    const History history = split.Training(user);
    places_.push_back(0);
    while (places_.back() < history.size())
      places_.push_back(options.pace.After(history, places_.back()));
    first_.push_back(std::ssize(places_));

    const auto place = [&](int64_t step) {
      return PlaceOf(user, std::clamp<int64_t>(step, 0, steps(user)));
    };
    entries_.push_back(0);
    for (int64_t step = 0, had = 0; step < steps(user); ++step) {
      for (int64_t event = place(step); options.repeats && event < place(step + 1); ++event) {
        if (const int32_t item = history.items[event]; item >= 0)
          had += std::exchange(had_by[item], user) != user ? 1 : 0;
      }
      const int64_t in_crop = place(step + 1) - place(step + 1 - max_len);
      const int64_t coming = place(step + 1 + StepsAhead(options)) - place(step + 1);
      entries_.push_back(entries_.back() + std::min(had, ListOptions::kMostHabits + in_crop) +
                         coming);
    }
  }
}

ListPacker::ListPacker(const ListOptions& options, int64_t entries) : options_(options) {
  ids_.reserve(entries);
  next_.reserve(entries);
  order_.reserve(entries);
  if (options.repeats) facts_.reserve(entries * kHabitFacts);
}

void ListPacker::Add(const History& history, int64_t begin, std::span<const float> weights) {
  Habits habits;
  if (options_.repeats) habits = Habits::Of(history.Slice(0, begin), options_.pace);
  habits.KeepLatest(ListOptions::kMostHabits);

  const size_t ahead = StepsAhead(options_);
  std::vector<Step> steps;
  for (int64_t place = begin; place < history.size() && steps.size() < weights.size() + ahead;) {
    const int64_t first = std::exchange(place, options_.pace.After(history, place));
    steps.push_back(TargetsIn(history, first, place));
  }
  std::vector<int32_t> items;
  for (size_t row = 0; row < weights.size(); ++row) {
    if (options_.repeats) {
      const int64_t first = std::exchange(begin, options_.pace.Read(history, begin, items));
      habits.Add(items, history.TimeOf(first));
    }
    AddList(habits, std::span(steps).subspan(row + 1, std::min(ahead, steps.size() - row - 1)),
            weights[row]);
  }
}

ListPacker::Step ListPacker::TargetsIn(const History& history, int64_t begin, int64_t end) const {
  Step step;
  step.reserve(end - begin);
  for (int64_t event = begin; event < end; ++event) {
    if (const float weight = options_.targets.Of(history, event);
        weight > 0 && history.items[event] >= 0)
      step.emplace_back(history.items[event], weight);
  }
  // An item that comes up twice has its higher weight.
  std::ranges::sort(step, {},
                    [](const auto& target) { return std::pair(target.first, -target.second); });
  step.erase(std::ranges::unique(step, {}, &Step::value_type::first).begin(), step.end());
  float total = 0;
  for (const auto& [item, weight] : step) total += weight;
  for (auto& [item, weight] : step) weight /= total;
  return step;
}

void ListPacker::AddList(const Habits& habits, std::span<const Step> coming, float weight) {
  const int64_t first = std::ssize(ids_);
  for (const Habit& habit : habits.all()) ids_.push_back(habit.item);
  habits.AppendFacts(facts_);
  others_.clear();
  const auto entry_of = [&](int32_t item) {
    if (const int64_t place = habits.PlaceOf(item); place >= 0) return first + place;
    const auto [other, is_new] = others_.try_emplace(item, ids_.size());
    if (is_new) ids_.push_back(item);
    return other->second;
  };

  // An item counts in the first step that has it, whose items share a weight of exp(-distance).
  float total = 0;
  for (size_t distance = 0; distance < coming.size(); ++distance) {
    const float nearness = std::exp(-static_cast<float>(distance));
    for (const auto& [item, share] : coming[distance]) {
      const int64_t entry = entry_of(item);
      next_.resize(ids_.size());
      order_.resize(ids_.size());
      if (distance == 0) next_[entry] = weight * share;
      if (order_[entry] == 0) total += order_[entry] = nearness * share;
    }
  }
  const Step& next = coming.front();
  one_next_.push_back(next.empty() ? -1 : entry_of(next[MixBits(first) % next.size()].first));
  next_.resize(ids_.size());
  order_.resize(ids_.size());
  for (float& share : std::span(order_).subspan(first)) share *= total > 0 ? weight / total : 0;
  if (options_.repeats) facts_.resize(ids_.size() * kHabitFacts);
  lengths_.push_back(std::ssize(ids_) - first);
}

RowItems ListPacker::Pack(Capacity capacity) && {
  const int64_t entries = capacity.rows;
  const auto matrix = [&](std::vector<float>& values, int64_t cols) {
    return PaddedTensor(std::move(values), entries * cols, 0.0F).Reshape({entries, cols});
  };
  std::vector<int32_t> one_next(capacity.sequences, -1);
  std::ranges::transform(one_next_, one_next.begin(),
                         [&](int64_t entry) { return entry < 0 ? -1 : ids_[entry]; });
  return {.ids = {PaddedTensor(std::move(ids_), entries, -1),
                  Segments::FromLengths(lengths_, capacity, Device::Cpu())},
          .next = matrix(next_, 1),
          .order = matrix(order_, 1),
          .one_next = Tensor::Of(one_next, Device::Cpu()),
          .facts = options_.repeats ? matrix(facts_, kHabitFacts) : Tensor()};
}

}  // namespace reel
