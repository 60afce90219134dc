#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reel {

inline constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

struct Metric {
  // As in "NDCG@10".
  std::string name;
  // kUndefined for an AUC without both outcomes.
  double value = 0;

  // The name as files have it, in lower case.
  std::string Key() const;
  // The value, with the sign under which higher is better.
  double Merit() const { return name.ends_with("log_loss") ? -value : value; }

  bool operator==(const Metric&) const = default;
};

// The figures of one evaluation. Curves, checkpoints, sweeps and reports take whatever it has.
struct Metrics {
  // Throws if there is none of that name.
  double operator[](std::string_view name) const;
  // The one that chooses the epoch and ranks a sweep.
  const Metric& Deciding() const { return all.at(deciding); }
  // Without those of any labels, which come last.
  std::span<const Metric> OfNextItem() const;

  bool operator==(const Metrics&) const = default;

  std::vector<Metric> all;
  size_t deciding = 0;
};

// How ranks become metrics.
struct Scoring {
  std::vector<int64_t> cutoffs;
  // As in SplitRules.
  int64_t horizon = 1;
  bool sets = false;
};

// The ranks of each user's distinct targets, of which there is at least one.
struct TargetRanks {
  int64_t users() const { return std::ssize(offsets) - 1; }
  std::span<const int32_t> Of(int64_t user) const {
    return std::span(ranks).subspan(offsets[user], offsets[user + 1] - offsets[user]);
  }
  void Add(std::span<const int32_t> of_user);

  std::vector<int32_t> ranks;
  std::vector<int64_t> offsets = {0};
};

// Means over users, for each cut-off k in turn. A user whose first target has rank r <= k scores 1
// in HR, 1 / log2(r + 1) in NDCG and 1 / r in MRR. NDCG at the first cut-off decides.
//
// Of a set, HR and MRR go by the target that ranks best. NDCG sums over all, and divides by the
// most that so many could score.
//
// With a horizon above 1 there is Recall too, and it decides: the share of the targets in the top
// k.
Metrics Summarize(const TargetRanks& ranks, const Scoring& scoring);

// What one of a user's targets adds to their deciding metric.
double DecidingGain(std::span<const int32_t> ranks, size_t target, const Scoring& scoring);

}  // namespace reel
