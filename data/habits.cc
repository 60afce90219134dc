#include "reel/data/habits.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace reel {
namespace {

float Log1p(double value) { return std::log(1 + static_cast<float>(value)); }

// What depends only on a number of steps. Training asks for it millions of times an epoch.
struct Lapse {
  static constexpr int64_t kTabled = 512;

  static Lapse Of(int64_t steps) {
    static const std::array<Lapse, kTabled> lapses = [] {
      std::array<Lapse, kTabled> table;
      for (int64_t i = 0; i < kTabled; ++i) {
        table[i].log1p = Log1p(static_cast<double>(i));
        // Denormal numbers are slow.
        std::ranges::transform(Habit::kKept, table[i].kept.begin(), [&](float kept) {
          return std::max(std::pow(kept, static_cast<float>(i)), 1e-12F);
        });
      }
      return table;
    }();
    return steps < kTabled ? lapses[steps]
                           : Lapse{Log1p(static_cast<double>(steps)), lapses.back().kept};
  }

  float log1p = 0;
  std::array<float, Habit::kKept.size()> kept = {};
};

}  // namespace

Habits::Habits(std::vector<Habit> habits, int64_t steps, int64_t time)
    : habits_(std::move(habits)), steps_(steps), time_(time) {
  for (const Habit& habit : habits_) places_.emplace(habit.item, places_.size());
}

Habits Habits::Of(const History& history, Pace pace) {
  Habits habits = history.earlier != nullptr ? *history.earlier : Habits();
  std::vector<int32_t> items;
  for (int64_t place = 0; place < history.size();) {
    const int64_t time = history.TimeOf(place);
    place = pace.Read(history, place, items);
    habits.Add(items, time);
  }
  return habits;
}

void Habits::Add(std::span<const int32_t> items, int64_t time) {
  if (items.empty()) return;
  for (const int32_t item : items) {
    const auto [entry, is_new] = places_.try_emplace(item, habits_.size());
    if (is_new) {
      habits_.push_back({.item = item, .step = steps_, .time = time});
      continue;
    }
    Habit& habit = habits_[entry->second];
    const Lapse lapse = Lapse::Of(steps_ - habit.step);
    for (size_t i = 0; i < habit.fading.size(); ++i)
      habit.fading[i] = habit.fading[i] * lapse.kept[i] + 1;
    habit = {item, habit.count + 1, steps_, time, habit.fading};
  }
  ++steps_;
  time_ = time;
}

void Habits::KeepLatest(int64_t most) {
  if (std::ssize(habits_) <= most) return;
  std::vector<Habit> latest = habits_;
  std::ranges::stable_sort(latest, {}, &Habit::step);
  *this = Habits({latest.end() - most, latest.end()}, steps_, time_);
}

int64_t Habits::PlaceOf(int32_t item) const {
  const auto found = places_.find(item);
  return found != places_.end() ? found->second : -1;
}

// The divisors bring each fact to about the range from 0 to 2.
void Habits::AppendFacts(std::vector<float>& facts) const {
  if (habits_.empty()) return;
  const auto steps = static_cast<float>(steps_);
  const auto items = static_cast<float>(habits_.size());
  float counts = 0;
  for (const Habit& habit : habits_) counts += static_cast<float>(habit.count);
  std::array<float, kHabitFacts> row = {};
  row[kIsHabit] = 1;
  row[kLogSteps] = std::log(steps) / 2;
  row[kLogItems] = std::log(items) / 3;
  row[kLogMeanCount] = std::log(counts / items);
  for (const Habit& habit : habits_) {
    const int64_t since = steps_ - 1 - habit.step;
    const Lapse lapse = Lapse::Of(since);
    const double seconds = static_cast<double>(time_) - static_cast<double>(habit.time);
    row[kLogCount] = Lapse::Of(habit.count - 1).log1p;
    row[kShareOfSteps] = static_cast<float>(habit.count) / steps;
    row[kInLastStep] = since == 0 ? 1 : 0;
    row[kLogStepsSince] = lapse.log1p;
    row[kLogSecondsSince] = Log1p(std::max(seconds, 0.0)) / 8;
    row[kFastCount] = habit.fading[0] * lapse.kept[0];
    row[kMiddleCount] = habit.fading[1] * lapse.kept[1] / 2;
    row[kLogSlowCount] = std::log(habit.fading[2] * lapse.kept[2] + 0.01F) / 2;
    facts.insert(facts.end(), row.begin(), row.end());
  }
}

}  // namespace reel
