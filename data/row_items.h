// The host's side of a batch's RowItems, which models with visits or repeats train on.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "reel/data/batch.h"
#include "reel/data/habits.h"
#include "reel/data/split.h"

namespace reel {

struct ListOptions {
  // In training, a crop starts with at most so many of its user's habits, the latest ones.
  static constexpr int64_t kMostHabits = 2048;

  Pace pace;
  // How many steps ahead a row looks.
  int64_t window = 1;
  bool repeats = false;
  TargetWeights targets;
};

// Where each user's training steps start, and how long their lists can be.
class StepIndex {
 public:
  // No crop has more than `max_len` rows.
  StepIndex(const Split& split, const ListOptions& options, int64_t max_len);

  int64_t steps(int32_t user) const { return first_[user + 1] - first_[user] - 1; }
  // The place among the user's events at which a step starts, or the last one ends.
  int64_t PlaceOf(int32_t user, int64_t step) const { return places_[first_[user] + step]; }
  // At most how many entries the lists of the steps from `begin` up to `end` have.
  int64_t Entries(int32_t user, int64_t begin, int64_t end) const {
    return entries_[first_[user] + end] - entries_[first_[user] + begin];
  }

 private:
  // Where each user starts in the other two, which have one more value than the user has steps.
  std::vector<int64_t> first_ = {0};
  std::vector<int64_t> places_;
  // Running totals.
  std::vector<int64_t> entries_;
};

class ListPacker {
 public:
  // It reserves room for `entries`.
  ListPacker(const ListOptions& options, int64_t entries);

  // Adds a list for each of `weights`, for the steps of `history` from the place `begin` on. Each
  // has a step after it.
  void Add(const History& history, int64_t begin, std::span<const float> weights);

  // Of all entries so far, for the caller to number afresh.
  std::span<int32_t> ids() { return ids_; }

  // On the CPU, with spare entries and lists up to `capacity`.
  RowItems Pack(Capacity capacity) &&;

 private:
  // The distinct items that a step has for targets, each with its share of their weight.
  using Step = std::vector<std::pair<int32_t, float>>;

  Step TargetsIn(const History& history, int64_t begin, int64_t end) const;

  void AddList(const Habits& habits, std::span<const Step> coming, float weight);

  ListOptions options_;
  std::vector<int64_t> lengths_;
  std::vector<int32_t> ids_;
  std::vector<float> next_;
  std::vector<float> order_;
  std::vector<float> facts_;
  // For each list, the entry of one of its next items, or -1.
  std::vector<int64_t> one_next_;
  // The entries of the current list that are no habits.
  absl::flat_hash_map<int32_t, int64_t> others_;
};

}  // namespace reel
