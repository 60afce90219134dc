#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "reel/data/source.h"
#include "reel/data/split.h"
#include "reel/train/eval/label_metrics.h"
#include "reel/train/eval/metrics.h"

namespace reel {

// How a log was filtered, split and scored.
struct Protocol {
  SplitRules split;
  std::vector<int64_t> cutoffs;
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
  // The other users who have one, which the model has been trained on.
  int64_t test_left_out = 0;
  int64_t validation_left_out = 0;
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

// The items that a model knows by their features alone, apart from the others.
struct NewItems {
  // Some test targets, and how many users have any of them.
  struct Targets {
    int64_t users = 0;
    Metrics test;
  };

  int64_t items = 0;
  // Of the places in the lists that Coverage counts.
  double share = 0;
  Targets as_targets;
  Targets others;
};

// One test user, in raw ids.
struct Example {
  std::string user;
  int64_t history_length = 0;
  // The end of the history, oldest first.
  std::vector<std::string> latest;
  // Of several, the one that ranks best.
  std::string target;
  int32_t target_rank = 0;
  std::vector<std::string> recommended;
};

// The mean over the test users of the model's deciding metric less a baseline's.
struct Lead {
  double low() const { return mean - margin; }
  double high() const { return mean + margin; }

  double mean = 0;
  // Half the width of its 95% interval.
  double margin = 0;
};

struct Baseline {
  std::string name;
  Metrics test;
  Lead lead;
  // The parts of that which come from the targets that a user had had before, and from the others.
  Lead lead_on_repeats;
  Lead lead_on_new_items;
};

// One label, on the test users' held-out events.
struct LabelResult {
  std::string name;
  std::string condition;
  int64_t candidates = 0;
  // The share of those that have it.
  double rate = 0;
  LabelFigures model;
  // Of the baseline kMeansBaseline.
  LabelFigures means;
};

inline constexpr const char* kMeansBaseline = "item and user means";

struct Evaluation {
  // The baseline that does best on test.
  const Baseline& Strongest() const {
    return *std::ranges::max_element(
        baselines, {}, [](const Baseline& baseline) { return baseline.test.Deciding().value; });
  }
  // Says in a sentence or two whether the model beats that one, and where.
  std::string Verdict() const;

  // These go on with those of any labels. Their deciding metric is always the next item's.
  Metrics test;
  Metrics validation;
  // Of the most popular items, on the test targets and on the validation targets.
  Metrics popularity;
  Metrics validation_popularity;
  // Popularity, personal frequency, sequential rules, and the blend of those two.
  std::vector<Baseline> baselines;
  // By the events before the target, and by the training events of the target's item, or for a set
  // those of its median item.
  std::vector<UserGroup> by_history_length;
  std::vector<UserGroup> by_item_popularity;
  Coverage coverage;
  // If the model has any.
  std::optional<NewItems> new_items;
  // Evenly spaced among the test users, whatever their results.
  std::vector<Example> examples;
  Protocol protocol;
  // A sentence for each reason to read the results with care.
  std::vector<std::string> caveats;

  // For a model with labels. The metrics are those of the labels' baseline.
  std::vector<LabelResult> labels;
  Metrics means;
  Metrics validation_means;
};

}  // namespace reel
