#include "reel/train/eval/evaluate.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/core/profile.h"
#include "reel/models/popularity.h"
#include "reel/train/eval/baselines.h"
#include "reel/train/eval/means_baseline.h"

namespace reel {
namespace {

// How many users the baselines' settings are chosen on.
constexpr int64_t kTuningUsers = 3000;

// The ranks of some test users' targets.
struct Ranked {
  TargetRanks by_model;
  TargetRanks by_popularity;
};

// The range that holds `count`, among 0, 1 to 2, 3 to 9, 10 to 29, 30 to 99, and so on.
std::pair<int64_t, int64_t> RangeOf(int64_t count) {
  if (count == 0) return {0, 0};
  int64_t power = 1;
  while (count >= 10 * power) power *= 10;
  return count < 3 * power ? std::pair(power, 3 * power - 1) : std::pair(3 * power, 10 * power - 1);
}

std::vector<UserGroup> GroupBy(const std::function<int64_t(int64_t)>& count_of, const Ranked& test,
                               const Scoring& scoring) {
  std::map<std::pair<int64_t, int64_t>, Ranked> members;
  for (int64_t user = 0; user < test.by_model.users(); ++user) {
    Ranked& group = members[RangeOf(count_of(user))];
    group.by_model.Add(test.by_model.Of(user));
    group.by_popularity.Add(test.by_popularity.Of(user));
  }
  std::vector<UserGroup> groups;
  groups.reserve(members.size());
  for (const auto& [range, group] : members) {
    groups.push_back({range.first, range.second, group.by_model.users(),
                      Summarize(group.by_model, scoring), Summarize(group.by_popularity, scoring)});
  }
  return groups;
}

// Up to `most` numbers below `count`, evenly spaced.
std::vector<size_t> Spread(size_t count, size_t most) {
  std::vector<size_t> places(std::min(count, most));
  for (size_t i = 0; i < places.size(); ++i) places[i] = i * count / places.size();
  return places;
}

// What some of the test users are recommended.
struct TopLists {
  Coverage coverage;
  // All of their items, ascending.
  std::vector<int32_t> items;
};

TopLists TopListsOf(const Ranker& model, const HeldOutEvents& test, int64_t cutoff,
                    const Ranks& ranks) {
  constexpr int64_t kLongestList = 100;
  constexpr size_t kMostUsers = 50'000;
  std::vector<History> histories;
  for (const size_t user : Spread(test.histories.size(), kMostUsers))
    histories.push_back(test.histories[user]);
  const int64_t k = std::min(cutoff, kLongestList);
  std::vector<int32_t> items = internal::ShareOut(
      ranks, std::ssize(histories), [&](int64_t user) { return user * k; },
      [&](int64_t first, int64_t end) {
        const std::span share = std::span(histories).subspan(first, end - first);
        std::vector<int32_t> lists;
        for (const std::vector<ScoredIndex>& best : model.Best(share, k, {})) {
          for (const ScoredIndex entry : best) lists.push_back(entry.item);
          lists.resize(lists.size() + k - best.size(), -1);
        }
        return lists;
      });
  std::erase(items, -1);
  std::ranges::sort(items);
  std::vector<int32_t> distinct;
  std::ranges::unique_copy(items, std::back_inserter(distinct));
  return {{k, std::ssize(histories), std::ssize(distinct)}, std::move(items)};
}

std::optional<NewItems> NewItemsOf(const Model& model, const internal::Evaluator& test,
                                   const TargetRanks& ranks, const TopLists& lists) {
  if (model.new_items().empty()) return std::nullopt;
  const auto is_new = [&](int32_t item) {
    return std::ranges::binary_search(model.new_items(), item);
  };
  const auto score = [&](bool of_new) {
    TargetRanks some;
    for (int64_t user = 0; user < ranks.users(); ++user) {
      std::vector<int32_t> own;
      for (size_t target = 0; target < ranks.Of(user).size(); ++target) {
        if (is_new(test.WantedBy(user)[target]) == of_new) own.push_back(ranks.Of(user)[target]);
      }
      if (!own.empty()) some.Add(own);
    }
    return NewItems::Targets{some.users(), Summarize(some, test.scoring())};
  };
  const auto places = static_cast<double>(std::max<size_t>(lists.items.size(), 1));
  return NewItems{.items = std::ssize(model.new_items()),
                  .share = static_cast<double>(std::ranges::count_if(lists.items, is_new)) / places,
                  .as_targets = score(true),
                  .others = score(false)};
}

std::vector<Example> ExamplesOf(const Ranker& model, const Log& log,
                                const internal::Evaluator& evaluator, const TargetRanks& ranks) {
  const HeldOutEvents& test = evaluator.events();
  constexpr size_t kUsers = 6;
  constexpr int64_t kLatest = 4;
  constexpr int64_t kRecommended = 10;
  const auto id = [&](int32_t item) { return std::string(item < 0 ? "" : log.items()[item]); };
  std::vector<Example> examples;
  for (const size_t user : Spread(ranks.users(), kUsers)) {
    const std::span own = ranks.Of(static_cast<int64_t>(user));
    const int64_t shown =
        evaluator.scoring().sets ? std::ranges::min_element(own) - own.begin() : 0;
    const History& history = test.histories[user];
    Example& example = examples.emplace_back(
        Example{.user = std::string(log.users()[test.users[user]]),
                .history_length = history.size(),
                .target = id(evaluator.WantedBy(static_cast<int64_t>(user))[shown]),
                .target_rank = own[shown]});
    for (const int32_t item : history.items.last(std::min(history.size(), kLatest)))
      example.latest.push_back(id(item));
    const BestItems best = model.Best({&history, 1}, kRecommended, {});
    for (const ScoredIndex entry : best.front()) example.recommended.push_back(id(entry.item));
  }
  return examples;
}

void AddCaveats(const HeldOutEvents& test, Evaluation& evaluation) {
  constexpr int64_t kFewUsers = 100;
  const bool loses_test =
      evaluation.test.Deciding().value <= evaluation.popularity.Deciding().value;
  if (loses_test ||
      evaluation.validation.Deciding().value <= evaluation.validation_popularity.Deciding().value) {
    evaluation.caveats.push_back(
        internal::Text("on ", loses_test ? "test" : "validation",
                       " the model does no better than recommending the most popular items"));
  }
  if (std::ssize(test.targets) < kFewUsers)
    evaluation.caveats.push_back(
        internal::Text("with only ", test.targets.size(), " test users, the metrics are rough"));
  const Protocol& protocol = evaluation.protocol;
  if (protocol.test_left_out + protocol.validation_left_out > 0) {
    evaluation.caveats.push_back(internal::Text(
        protocol.test_left_out, " test users and ", protocol.validation_left_out,
        " validation users are left out, because the model has been trained on their targets"));
  }
  int64_t repeats = 0;
  for (size_t user = 0; user < test.targets.size(); ++user) {
    const std::span items = test.histories[user].items;
    const int32_t target = test.targets[user].front();
    if (target >= 0 && !items.empty() && target == items.back()) ++repeats;
  }
  if (10 * repeats > std::ssize(test.targets) && !protocol.exclude_seen &&
      !protocol.split.has_sets()) {
    evaluation.caveats.push_back(
        internal::Text(repeats, " of ", test.targets.size(),
                       " test targets repeat the item just before them, and are hits for any model "
                       "that repeats it; "
                       "data.filter.collapse_repeats=true leaves such events out"));
  }
}

void AddLabels(const Model& model, const Split& split, const HeldOutEvents& validation_events,
               const HeldOutEvents& test_events, const Ranks& ranks, Evaluation& evaluation) {
  const RankConfig& config = model.config().rank;
  const absl::StatusOr<Labels> labels = Labels::Of(split.log(), config.labels);
  if (!labels.ok()) {
    evaluation.caveats.push_back(
        internal::Text("no label is scored, because of ", labels.status().message()));
    return;
  }
  const auto predict = internal::LabelEvaluator::PredictorOf(model);
  const internal::LabelEvaluator validation(split.log(), validation_events, *labels, ranks);
  const internal::LabelEvaluator test(split.log(), test_events, *labels, ranks);
  const std::vector<LabelFigures> on_test = test.Score(predict);
  const LabelMeans in_training(split, *labels);
  std::vector<LabelFigures> means;
  std::vector<LabelFigures> validation_means;
  for (int64_t label = 0; const auto& [name, condition] : config.labels) {
    const internal::MeansBaseline baseline(in_training, *labels, label, validation);
    means.push_back(baseline.Score(test));
    validation_means.push_back(baseline.Score(validation));
    double hits = 0;
    for (int64_t i = 0; i < test.candidates(); ++i) hits += test.Happened(i, label) ? 1 : 0;
    evaluation.labels.push_back({.name = name,
                                 .condition = condition,
                                 .candidates = test.candidates(),
                                 .rate = hits / static_cast<double>(test.candidates()),
                                 .model = on_test[label],
                                 .means = means.back()});
    if (on_test[label++].log_loss >= means.back().log_loss)
      evaluation.caveats.push_back(internal::Text("on test the model predicts ", name,
                                                  " no better than ", kMeansBaseline,
                                                  " do, by log loss"));
  }
  const std::vector<std::string> names = config.LabelNames();
  evaluation.test = WithLabels(evaluation.test, names, on_test);
  evaluation.validation = WithLabels(evaluation.validation, names, validation.Score(predict));
  evaluation.means = WithLabels({}, names, means);
  evaluation.validation_means = WithLabels({}, names, validation_means);
  if (!names.empty() && !split.rules().targets.empty())
    evaluation.caveats.emplace_back(
        "data.targets chooses which events are held out, so they need not have the labels at their "
        "usual rates");
}

}  // namespace

Evaluation Evaluate(const Model& model, const Split& split, std::span<const int64_t> cutoffs,
                    const EvaluationOptions& options) {
  Require(!cutoffs.empty() && split.log().items() == model.items(), "Evaluate",
          "it needs a cut-off, and a log with the model's items");
  const TraceScope trace("test");
  const Log& log = split.log();
  const std::vector<int64_t> counts = split.TrainingCounts();
  const Ranker& ranker = model.ranker();
  const Popularity popularity(counts, {.exclude_seen = model.excludes_seen()});
  const auto evaluator = [&](HeldOut part, int64_t most_users) {
    return internal::Evaluator(split, part, most_users, cutoffs, options.ranks);
  };
  const internal::Evaluator validation = evaluator(HeldOut::kValidation, options.validation_users);
  const internal::Evaluator test = evaluator(HeldOut::kTest, options.test_users);
  auto [metrics, by_model] = test.Score(ranker);
  const internal::Evaluator::Result popular = test.Score(popularity);
  const Ranked ranked = {std::move(by_model), popular.ranks};
  const internal::Contest contest = {split, test, ranked.by_model, model.excludes_seen(),
                                     options.threads};
  std::vector<Baseline> baselines =
      ClassicalBaselines(contest, evaluator(HeldOut::kValidation, kTuningUsers));
  baselines.insert(baselines.begin(), Compare(contest, "popularity", popular));

  const HeldOutEvents& events = test.events();
  const auto history_length = [&](int64_t user) { return events.histories[user].size(); };
  const auto item_popularity = [&](int64_t user) {
    std::vector<int64_t> own;
    for (const int32_t item : test.WantedBy(user)) own.push_back(item < 0 ? 0 : counts[item]);
    if (!test.scoring().sets) return own.front();
    std::ranges::sort(own);
    return own[own.size() / 2];
  };
  const TopLists lists = TopListsOf(ranker, events, cutoffs.front(), options.ranks);
  Evaluation evaluation = {
      .test = metrics,
      .validation = validation.Score(ranker).metrics,
      .popularity = popular.metrics,
      .validation_popularity = validation.Score(popularity).metrics,
      .baselines = std::move(baselines),
      .by_history_length = GroupBy(history_length, ranked, test.scoring()),
      .by_item_popularity = GroupBy(item_popularity, ranked, test.scoring()),
      .coverage = lists.coverage,
      .new_items = NewItemsOf(model, test, ranked.by_model, lists),
      .examples = ExamplesOf(ranker, log, test, ranked.by_model),
      .protocol = {.split = split.rules(),
                   .cutoffs = {cutoffs.begin(), cutoffs.end()},
                   .exclude_seen = model.excludes_seen(),
                   .target_time_given =
                       model.config().time_anchor == TimeAnchor::kRequest && log.has_times(),
                   .users = log.users().size(),
                   .users_evaluated = std::ssize(events.users),
                   .users_validated = std::ssize(validation.events().users),
                   .test_targets = test.population(),
                   .validation_targets = validation.population(),
                   .test_left_out = events.left_out,
                   .validation_left_out = validation.events().left_out,
                   .items = log.items().size(),
                   .events = log.events()},
      .caveats = model.CaveatsOn(log)};
  AddCaveats(events, evaluation);
  AddLabels(model, split, validation.events(), events, options.ranks, evaluation);
  return evaluation;
}

}  // namespace reel
