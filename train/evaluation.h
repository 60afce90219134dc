#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "reel/data/source.h"
#include "reel/data/split.h"
#include "reel/serve/model.h"
#include "reel/train/ranks.h"

namespace reel {

// Means over users. A user whose target has rank r <= k scores 1, 1 / log2(r + 1) and 1 / r.
struct MetricsAtK {
  int64_t k = 0;
  double hit_rate = 0;
  double ndcg = 0;
  double mrr = 0;
  // Only with a horizon above 1: the share of a user's distinct held-out items among the top k.
  std::optional<double> recall;

  // What validation chooses by, and its name, as in "NDCG@10".
  double Score() const { return recall.value_or(ndcg); }
  std::string ScoreName() const;
  // "HR", "NDCG", "MRR" and any "Recall", each with its cut-off as above.
  std::vector<std::pair<std::string, double>> Named() const;

  bool operator==(const MetricsAtK&) const = default;
};

using Metrics = std::vector<MetricsAtK>;

Metrics Summarize(std::span<const int32_t> ranks, std::span<const int64_t> cutoffs);

// The ranks that the targets get when items are ordered by `counts`, under the model's rules: a tie
// counts against the target, and one that is excluded is unranked. Each user has as many as the
// horizon, of which a repeat is unranked too.
std::vector<int32_t> RankByPopularity(const HeldOutEvents& events,
                                      const std::vector<int64_t>& counts, bool exclude_seen);

// How a log was filtered, split and scored.
struct Protocol {
  // None for leave-one-out.
  std::optional<Periods> periods;
  int64_t horizon = 1;
  bool exclude_seen = false;
  // Whether the model was told when each target happened, as it is under the anchor `request`.
  bool target_time_given = false;
  int64_t users = 0;
  // Those whose test target was scored, and those whose validation target was.
  int64_t users_evaluated = 0;
  int64_t users_validated = 0;
  // Those who have such a target, of whom the above may be a sample.
  int64_t test_targets = 0;
  int64_t validation_targets = 0;
  int64_t items = 0;
  int64_t events = 0;
  // Of a log that was read from files; see LogReading.
  LogFilter filter;
  std::map<std::string, int64_t> rows_skipped;
};

// The test users for whom some count lies from `least` to `most`.
struct UserGroup {
  int64_t least = 0;
  int64_t most = 0;
  int64_t users = 0;
  Metrics test;
  Metrics popularity;
};

// How many distinct items are among the top `k` of `users` test users.
struct Coverage {
  int64_t k = 0;
  int64_t users = 0;
  int64_t items = 0;
};

// One test user, in raw ids.
struct Example {
  std::string user;
  int64_t history_length = 0;
  // The end of the history, oldest first.
  std::vector<std::string> latest;
  std::string target;
  int32_t target_rank = 0;
  std::vector<std::string> recommended;
};

struct Evaluation {
  Metrics test;
  Metrics validation;
  // Of the most popular items, on the test targets and on the validation targets.
  Metrics popularity;
  Metrics validation_popularity;
  // By the events before the target, and by the training events of the target's item.
  std::vector<UserGroup> by_history_length;
  std::vector<UserGroup> by_item_popularity;
  Coverage coverage;
  // Evenly spaced among the test users, whatever their results.
  std::vector<Example> examples;
  Protocol protocol;
  // A sentence for each reason to read the results with care.
  std::vector<std::string> caveats;
};

struct EvaluationOptions {
  // The most users to score, or 0 for all. The sample depends on nothing but the log and the split.
  int64_t validation_users = 0;
  int64_t test_users = 0;
  // Each scores a share of the users, and all get the whole result.
  Ranks ranks;
};

// Scores `model` on a split whose log is indexed by its items, as Log::WithItems gives.
Evaluation Evaluate(const Model& model, const Split& split, std::span<const int64_t> cutoffs,
                    const EvaluationOptions& options = {});

}  // namespace reel
