#include "reel/tests/serve/models.h"
#include "reel/tests/shelves.h"
#include "reel/tests/train/training.h"
#include "reel/train/recipes.h"
#include "reel/train/work.h"

namespace reel {
namespace {

REEL_TRAIN_ON_EACH_DEVICE(RefitTest);

TEST_P(RefitTest, TheShippedModelKnowsWhatWasLaunchedLast) {
  const Log old = GenerateLog({.users = 120, .items = 60, .min_len = 3, .max_len = 5, .noise = 1});
  LogBuilder builder;
  for (int32_t user = 0; user < old.users().size(); ++user) {
    const History own = old.history(user);
    for (int64_t i = 0; i < own.size(); ++i)
      builder.Add(old.users()[user], old.items()[own.items[i]], {own.times[i]});
    if (user % 3 > 0) builder.Add(old.users()[user], "launch", {own.times.back() + 1000});
  }
  const Log log = builder.Build();
  RunConfig config = Config(4);
  const TrainResult measured = Must(Train(config, log));
  config.train.refit = true;
  const TrainResult refitted = Must(Train(config, log));
  ExpectSame(refitted.evaluated.value_or(StoredModel()).weights, measured.model.weights);
  EXPECT_EQ(refitted.report.evaluation.test, measured.report.evaluation.test);

  const auto top_three = [&](const StoredModel& stored) {
    const History history = log.history(0);
    return Must(Model::From(stored)).RecommendEach({&history, 1}, 3).front().Ids();
  };
  EXPECT_THAT(top_three(refitted.model), ::testing::Contains("launch"));
  EXPECT_THAT(top_three(measured.model), Not(::testing::Contains("launch")));
}

TEST_P(RefitTest, AWarmStartIsNeverScoredOnWhatItsModelLearnt) {
  const ScratchDirectory directory;
  RunConfig config = Config(1);
  config.train.refit = true;
  const TrainResult first = Must(Train(config, ShopLog(60)));
  ASSERT_EQ(Outcome(WriteModelFile(directory.Path("shipped"), first.model)), "OK");
  config.train.init_from = directory.Path("shipped");
  EXPECT_THAT(Outcome(Train(config, ShopLog(60))),
              HasSubstr("has been trained on the validation targets"));

  const TrainResult second = Must(Train(config, ShopLog(80)));
  const Protocol& protocol = second.report.evaluation.protocol;
  EXPECT_EQ(protocol.test_left_out, first.report.evaluation.protocol.users_evaluated);
  EXPECT_THAT(protocol.users_evaluated, AllOf(::testing::Gt(0), ::testing::Le(20)));

  // The record passes on to the next model, whose own log need not have those users.
  ASSERT_EQ(
      Outcome(WriteModelFile(directory.Path("shipped"), second.evaluated.value_or(StoredModel()))),
      "OK");
  EXPECT_EQ(Must(Train(config, ShopLog(80))).report.evaluation.protocol.test_left_out,
            protocol.test_left_out);
}

class SearchTest : public TrainingTest {
 protected:
  // Enough users to search, with little left open.
  static Log ManyUsers() {
    return GenerateLog({.users = 520, .items = 30, .min_len = 4, .max_len = 5});
  }
  static RunConfig Open() {
    RunConfig config = Config(2);
    config.model.dim = 8;
    config.train.refit = true;
    config.search = {.keys = {"model.cosine", "train.half_life"}, .budget = 100};
    return config;
  }
};

INSTANTIATE_TEST_SUITE_P(, SearchTest, ::testing::Values(Device::Cpu(), Device::Cuda()),
                         OnEachDevice::NameOf);

TEST_P(SearchTest, StoppingInAnyTrialOrInTheRefitChangesNoBit) {
  const Log log = ManyUsers();
  const TrainResult unbroken = Must(Train(Open(), log));
  ASSERT_GT(unbroken.report.trials.size(), 2);
  std::optional<Checkpoint> checkpoint;
  absl::StatusOr<TrainResult> result = absl::CancelledError();
  int in_search = 0;
  int in_refit = 0;
  while (absl::IsCancelled(result.status())) {
    result = TrainOn(Open(), log, checkpoint, 3);
    const Checkpoint latest = checkpoint.value_or(Checkpoint());
    in_search += latest.config.search.keys.empty() ? 0 : 1;
    in_refit += latest.refit.optimizer.empty() ? 0 : 1;
  }
  EXPECT_GT(in_search, 2);
  EXPECT_GT(in_refit, 1);
  ExpectSameWeights(unbroken, Must(result));
  EXPECT_EQ(result->report.evaluation.test, unbroken.report.evaluation.test);
  EXPECT_EQ(result->report.trials.size(), unbroken.report.trials.size());
  ExpectSameWeights(unbroken, Must(TrainOn(Open(), log, checkpoint)));  // with nothing left to do
}

TEST_P(SearchTest, WhatItChoseRepeatsTheRunAndTheRestIsAsGiven) {
  const Log log = ManyUsers();
  RunConfig chosen;
  const auto note = [&](const TrainingStart& start) {
    chosen = start.config;
    return absl::OkStatus();
  };
  const TrainResult searched = Must(Train(Open(), log, {.on_start = note}));
  EXPECT_THAT(chosen.search.keys, IsEmpty());
  EXPECT_EQ(chosen.model.dim, 8);
  const TrainResult again = Must(Train(chosen, log));
  EXPECT_THAT(again.report.trials, IsEmpty());
  ExpectSameWeights(searched, again);
}

TEST(RecipeSearchTest, KeepsToItsBudgetAndToTheUsersKeys) {
  const Log log = GenerateLog({.users = 3000, .items = 2000});
  const Split split(log);
  for (const double budget : {5, 40, 400}) {
    RunConfig open = Must(ConfigToSearch({"model.heads=2", "train.lr=0.5"}));
    open.search.budget = budget;
    internal::RecipeSearch search(Resolve(open, split), split, /*for_gpu=*/false);
    double work = 0;
    // Each recipe wins, which is the dearest course.
    for (double score = 0.1; const std::optional<internal::Recipe> recipe = search.Next();
         score += 0.1) {
      work += internal::WorkOf(recipe->config, split, false);
      EXPECT_TRUE(search.Wins(score));
    }
    const RunConfig& best = search.best();
    if (work == 0) work = internal::WorkOf(best, split, false);
    work += internal::WorkOf(best, split.Whole(), false);
    EXPECT_THAT(work, AllOf(::testing::Le(budget), ::testing::Gt(budget / 3)));
    EXPECT_EQ(Outcome(Validate(best)), "OK");
    EXPECT_EQ(best.model.heads, 2);
    EXPECT_EQ(best.train.lr, 0.5);
  }
}

TEST(RecipeSearchTest, FirstAsksWhetherRareItemsGainFromTheirFeatures) {
  const auto first_change = [](const Log& log) {
    const Split split(log);
    internal::RecipeSearch search(Resolve(Must(ConfigToSearch({})), split), split, true);
    EXPECT_TRUE(search.Next().has_value());
    return search.Next().value_or(internal::Recipe()).changes;
  };
  const Log sparse = GenerateLog({.users = 600, .items = 2000, .min_len = 4, .max_len = 5});
  const Log dense = GenerateLog({.users = 600, .items = 30, .min_len = 4, .max_len = 5});
  EXPECT_EQ(first_change(sparse.WithItemTable(Shelves::Items())), "model.id_events=0.1");
  EXPECT_THAT(first_change(sparse), ::testing::StartsWith("train.half_life="));
  EXPECT_THAT(first_change(dense.WithItemTable(Shelves::Items())),
              ::testing::StartsWith("train.half_life="));
}

}  // namespace
}  // namespace reel
