#include "reel/train/trainer.h"

#include <numeric>

#include "reel/data/read/synthetic.h"
#include "reel/serve/model.h"
#include "reel/tests/train/training.h"
#include "reel/train/eval/evaluate.h"

namespace reel {
namespace {

REEL_TRAIN_ON_EACH_DEVICE(TrainerTest);

TEST_P(TrainerTest, LearnsOrderAndTiming) {
  const Log log =
      GenerateLog({.users = 1000, .items = 100, .min_len = 8, .max_len = 15, .noise = 0.1});
  RunConfig config = Config(12);
  const Evaluation timed = Must(Train(config, log)).report.evaluation;
  config.model.time_anchor = std::nullopt;
  const Evaluation untimed = Must(Train(config, log)).report.evaluation;
  EXPECT_GT(untimed.test["HR@10"], untimed.popularity["HR@10"] + 0.3);
  EXPECT_GT(timed.test["HR@1"], untimed.test["HR@1"] + 0.1);
}

TEST_P(TrainerTest, OnlyTheAnchorRequestLearnsFromWhenTheTargetHappens) {
  // Each item says how long the user waited for it, and nothing about the next.
  Random random(1);
  LogBuilder builder;
  for (int user = 0; user < 300; ++user) {
    int64_t time = 0;
    for (int event = 0; event < 16; ++event) {
      const int64_t item = random.Below(8);
      builder.Add(std::to_string(user), std::to_string(item), {time += int64_t{4} << (2 * item)});
    }
  }
  const Log log = builder.Build();
  RunConfig config = Config(8);
  const Evaluation previous = Must(Train(config, log)).report.evaluation;
  config.model.time_anchor = TimeAnchor::kRequest;
  const Evaluation request = Must(Train(config, log)).report.evaluation;
  EXPECT_LT(previous.test["HR@1"], 0.25);
  EXPECT_GT(request.test["HR@1"], 0.95);
  EXPECT_GT(request.validation["HR@1"], 0.95);
  EXPECT_FALSE(previous.protocol.target_time_given);
  EXPECT_TRUE(request.protocol.target_time_given);
}

TEST_P(TrainerTest, RandomItemsAtOneSharedTimeScoreAtChance) {
  constexpr int kUsers = 2000;
  constexpr int kItems = 100;
  constexpr int kLength = 8;
  Random random(1);
  LogBuilder builder;
  std::vector<int> items(kItems);
  std::iota(items.begin(), items.end(), 0);
  for (int user = 0; user < kUsers; ++user) {
    random.Shuffle(std::span(items));
    for (const int item : std::span(items).first(kLength))
      builder.Add(std::to_string(user), std::to_string(item), {1000});
  }
  const Evaluation evaluation = Must(Train(Config(6), builder.Build())).report.evaluation;
  const double chance = 10.0 / (kItems - kLength + 1);
  const double three_sigma = 3 * std::sqrt(chance * (1 - chance) / kUsers);
  EXPECT_NEAR(evaluation.test["HR@10"], chance, three_sigma);
  EXPECT_NEAR(evaluation.validation["HR@10"], chance, three_sigma);
}

// `log` with the items that lie `from_end` events before each history's end handed to the next
// user.
Log RotateTargets(const Log& log, int64_t from_end) {
  LogBuilder builder;
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History own = log.history(user);
    const History next = log.history((user + 1) % log.users().size());
    for (int64_t i = 0; i < own.size(); ++i) {
      const int32_t item =
          i == own.size() - from_end ? next.items[next.size() - from_end] : own.items[i];
      builder.Add(log.users()[user], log.items()[item], {own.times[i]});
    }
  }
  return builder.Build();
}

TEST_P(TrainerTest, PermutingTheHeldOutTargetsChangesNoWeight) {
  const Log log = GenerateLog({.users = 120, .items = 60, .min_len = 3, .max_len = 25});
  RunConfig config = Config(3);
  ExpectSameWeights(Must(Train(config, log)), Must(Train(config, RotateTargets(log, 2))));

  config.train.eval_every = 1;  // so that the choice of the epoch is on trial too
  const TrainResult original = Must(Train(config, log));
  const TrainResult permuted = Must(Train(config, RotateTargets(log, 1)));
  ExpectSameWeights(original, permuted);
  EXPECT_NE(original.report.evaluation.test, permuted.report.evaluation.test);
}

TEST_P(TrainerTest, UnderRequestTheHeldOutTimesChangeNoWeight) {
  const Log log = GenerateLog({.users = 60, .items = 60, .min_len = 3, .max_len = 25});
  LogBuilder delayed;
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History own = log.history(user);
    for (int64_t i = 0; i < own.size(); ++i) {
      delayed.Add(log.users()[user], log.items()[own.items[i]],
                  {own.times[i] + (i < own.size() - 2 ? 0 : 10'000'000)});
    }
  }
  RunConfig config = Config(2);
  config.model.time_anchor = TimeAnchor::kRequest;
  ExpectSameWeights(Must(Train(config, log)), Must(Train(config, delayed.Build())));
}

TEST_P(TrainerTest, UnderASplitByTimeNothingInThePeriodsChangesAWeight) {
  const Log log = SmallLog();
  RunConfig config = Config(2);
  config.split = {.by_time = true, .validation_from = "2023-12-10", .test_from = "2023-12-20"};
  const TrainResult original = Must(Train(config, log));
  const int64_t start =
      original.report.evaluation.protocol.split.periods.value_or(Periods()).validation_from;
  LogBuilder shifted;
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History own = log.history(user);
    for (int64_t i = 0; i < own.size(); ++i) {
      const int32_t item = (own.items[i] + (own.times[i] < start ? 0 : 1)) % log.items().size();
      shifted.Add(log.users()[user], log.items()[item], {own.times[i]});
    }
  }
  const TrainResult other = Must(Train(config, shifted.Build()));
  ExpectSameWeights(original, other);
  EXPECT_NE(original.report.evaluation.test, other.report.evaluation.test);
}

TEST_P(TrainerTest, BreaksTheTestUsersDownIntoGroupsThatAddUp) {
  const Evaluation evaluation = Must(Train(Config(3), SmallLog())).report.evaluation;
  const auto users = static_cast<double>(evaluation.protocol.users_evaluated);
  for (const std::vector<UserGroup>& groups :
       {evaluation.by_history_length, evaluation.by_item_popularity}) {
    double members = 0;
    double hits = 0;
    for (const UserGroup& group : groups) {
      members += static_cast<double>(group.users);
      hits += static_cast<double>(group.users) * group.test["HR@10"];
    }
    EXPECT_GT(groups.size(), 1);
    EXPECT_EQ(members, users);
    EXPECT_NEAR(hits / users, evaluation.test["HR@10"], 1e-12);
  }
  EXPECT_EQ(evaluation.by_history_length.back().least, 10);
  EXPECT_EQ(evaluation.by_history_length.back().most, 29);
  EXPECT_THAT(evaluation.coverage.items, AllOf(::testing::Gt(10), ::testing::Le(60)));
}

TEST_P(TrainerTest, OneSeedGivesTheSameBitsWithOrWithoutAGraph) {
  const Log log = SmallLog();
  for (const DType precision : {DType::kBF16, DType::kF32}) {
    RunConfig config = Config(2);
    config.precision = precision;
    const TrainResult first = Must(Train(config, log));
    ExpectSameWeights(first, Must(Train(config, log)));
    config.train.graph = false;
    ExpectSameWeights(first, Must(Train(config, log)));
    config.train.seed = 2;
    EXPECT_THAT(Must(Train(config, log)).model.weights["items.table"],
                Not(IsIdenticalTo(first.model.weights.at("items.table"))));
  }
}

TEST_P(TrainerTest, AProfileAccountsForTheStepAndChangesNoWeight) {
  const Log log = SmallLog();
  const TrainResult plain = Must(Train(Config(8), log));
  const TrainResult profiled = Must(Train(Config(8), log, {.profile = true}));
  ExpectSameWeights(plain, profiled);
  EXPECT_FALSE(plain.report.profile);

  const StepProfile profile = profiled.report.profile.value_or(StepProfile());
  EXPECT_EQ(profile.steps, 32);
  EXPECT_GT(profile.peak_bytes, 0);
  const auto loss = std::ranges::find(profile.ops, "LinearSoftmaxLoss", &OpTime::name);
  ASSERT_NE(loss, profile.ops.end());
  EXPECT_EQ(loss->calls, 2);
  EXPECT_GT(loss->forward_seconds, 0);
  EXPECT_GT(loss->backward_seconds, 0);
}

TEST_P(TrainerTest, ReportsTheBestValidatedEpoch) {
  // Pure noise, on which more training does not help.
  const Log log = GenerateLog({.users = 100, .items = 60, .max_len = 20, .noise = 1});
  RunConfig config = Config(12);
  config.train.eval_every = 1;
  std::vector<double> scores;
  const auto note = [&](const TrainingProgress& progress) {
    if (progress.validation) scores.push_back(progress.validation->Deciding().value);
    return absl::OkStatus();
  };
  const TrainResult result = Must(Train(config, log, {.on_progress = note}));
  ASSERT_EQ(scores.size(), 12);
  EXPECT_EQ(result.report.best_epoch, std::ranges::max_element(scores) - scores.begin() + 1);
  EXPECT_LT(result.report.best_epoch, 12);

  const Model model = Must(Model::From(result.model, {.device = GetParam()}));
  EXPECT_EQ(Evaluate(model, Split(log), config.cutoffs).test, result.report.evaluation.test);
}

TEST_P(TrainerTest, ALossThatIsNotFiniteStopsTheRunAtItsStep) {
  RunConfig config = Config(2);
  config.train.lr = 1e300;  // the first update overflows every weight
  const absl::Status status = Train(config, SmallLog()).status();
  EXPECT_TRUE(absl::IsAborted(status));
  EXPECT_THAT(Outcome(status), HasSubstr("the loss is not finite at step 2, in epoch 1"));

  config.train = {
      .epochs = 2, .batch_tokens = 5000, .lr = 1e300, .eval_every = 1};  // a step an epoch
  EXPECT_THAT(Outcome(Train(config, SmallLog())), HasSubstr("the scores are not finite at step 1"));
}

TEST_P(TrainerTest, ACallbackCanEndTheRun) {
  const auto cancel = [](const TrainingProgress&) { return absl::CancelledError("enough"); };
  EXPECT_EQ(Outcome(Train(Config(2), SmallLog(), {.on_progress = cancel})), "enough");
}

TEST_P(TrainerTest, RefusesTooFewEvents) {
  const auto outcome = [](int64_t length) {
    return Outcome(
        Train(Config(1), GenerateLog({.users = 3, .min_len = length, .max_len = length})));
  };
  EXPECT_THAT(outcome(2), HasSubstr("too few events (6 of 3 users): no user has the three"));
  EXPECT_THAT(outcome(3), HasSubstr("none is left to learn from"));
  EXPECT_EQ(outcome(4), "OK");
}

TEST(LearningRateTest, WarmsUpAndThenFollowsAHalfCosine) {
  const TrainConfig config = {.lr = 2, .warmup = 0.02};
  EXPECT_DOUBLE_EQ(LearningRate(config, 0.01), 1);
  EXPECT_DOUBLE_EQ(LearningRate(config, 0.5), 1);
  EXPECT_DOUBLE_EQ(LearningRate(config, 1), 0);
  EXPECT_DOUBLE_EQ(LearningRate({.lr = 2, .warmup = 0}, 0), 2);
}

TEST(RunConfigTest, SettlesAutoFromTheLog) {
  LogBuilder builder;
  for (const char* item : {"a", "a", "b", "c"}) builder.Add("user", item);
  const Log log = builder.Build();
  const RunConfig repeating = Resolve({}, Split(log));
  EXPECT_EQ(repeating.loss.exclude_seen, Toggle::kOff);
  EXPECT_EQ(repeating.model.time_anchor, std::nullopt);
  const RunConfig fresh = Resolve({}, Split(GenerateLog({.users = 5})));
  EXPECT_EQ(fresh.loss.exclude_seen, Toggle::kOn);
  EXPECT_EQ(fresh.model.time_anchor, TimeAnchor::kPrevious);
}

}  // namespace
}  // namespace reel
