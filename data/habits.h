// How often and how lately a user has had each item, which is what the term for repeats reads.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "reel/data/visits.h"

namespace reel {

// What a history says of one of its items.
struct Habit {
  // At each later step, a fading count keeps this share.
  static constexpr std::array kKept = {0.5F, 0.8F, 0.95F};

  int32_t item = 0;
  // Of the steps that had it.
  int64_t count = 1;
  // The last of those, counted from 0, with its time and the fading counts just after it.
  int64_t step = 0;
  int64_t time = 0;
  std::array<float, kKept.size()> fading = {1, 1, 1};
};

// The columns that describe a habit to a model. They are all zero for an item that is none.
enum HabitFact : uint8_t {
  kIsHabit,
  kLogCount,
  kShareOfSteps,
  kInLastStep,
  kLogStepsSince,
  kLogSecondsSince,
  kFastCount,
  kMiddleCount,
  kLogSlowCount,
  // These three describe the user.
  kLogSteps,
  kLogItems,
  kLogMeanCount,
  kHabitFacts
};

// A summary of a history of any length, whose size is bounded by the catalogue.
class Habits {
 public:
  Habits() = default;
  // From what the accessors give. The items must be distinct.
  Habits(std::vector<Habit> habits, int64_t steps, int64_t time);

  // Of a history's known items, and of its `earlier` ones.
  static Habits Of(const History& history, Pace pace);

  // Adds a step, unless it is empty. Its items are distinct.
  void Add(std::span<const int32_t> items, int64_t time);
  // Forgets all but the `most` items that were had last.
  void KeepLatest(int64_t most);

  // In order of their first steps.
  std::span<const Habit> all() const { return habits_; }
  int64_t steps() const { return steps_; }
  // Of the last step.
  int64_t time() const { return time_; }
  // Its place in all(), or -1.
  int64_t PlaceOf(int32_t item) const;

  // Appends kHabitFacts values for each of all(), as they stand after the last step.
  void AppendFacts(std::vector<float>& facts) const;

 private:
  std::vector<Habit> habits_;
  absl::flat_hash_map<int32_t, int64_t> places_;
  int64_t steps_ = 0;
  int64_t time_ = 0;
};

}  // namespace reel
