// Training on visits and repeats, and the comparison with the classical methods.
#include "reel/tests/train/training.h"

namespace reel {
namespace {

REEL_TRAIN_ON_EACH_DEVICE(ShopTest);

TEST_P(ShopTest, TheOrderOfAVisitsLinesChangesNoBitWithOrWithoutAGraph) {
  for (RunConfig config : {Config(2), SampledConfig(2)}) {
    config.model.prior = config.train.half_life = 0.5;
    config.train.batch_tokens = 64;
    config.train.refit = true;
    const TrainResult first = Must(Train(config, ShopLog()));
    EXPECT_TRUE(first.model.config.visits && first.model.config.has_repeats());
    config.train.graph = false;
    const TrainResult second = Must(Train(config, ShopLog(80, /*shuffle=*/1)));
    ExpectSameWeights(first, second);
    EXPECT_EQ(first.report.evaluation.test, second.report.evaluation.test);
  }
}

TEST_P(ShopTest, RepeatsAreLearntAndTheReportSaysWhenTheModelLoses) {
  const Log log = ShopLog(400);
  RunConfig config = Config(2);
  config.model.cosine = 0.5;
  const Evaluation with = Must(Train(config, log)).report.evaluation;
  config.model.repeats = Toggle::kOff;
  const Evaluation without = Must(Train(config, log)).report.evaluation;
  EXPECT_GT(with.test["NDCG@10"], without.test["NDCG@10"] + 0.1);
  EXPECT_THAT(with.Verdict(), Not(HasSubstr("LOSES")));
  EXPECT_THAT(without.Verdict(), AllOf(HasSubstr("LOSES to"), HasSubstr("frequency")));
  EXPECT_LT(without.Strongest().lead_on_repeats.high(), 0);

  ASSERT_EQ(with.baselines.size(), 4);
  for (const Baseline& baseline : with.baselines) {
    EXPECT_NEAR(baseline.lead.mean, with.test["NDCG@10"] - baseline.test["NDCG@10"], 1e-12);
    EXPECT_NEAR(baseline.lead.mean, baseline.lead_on_repeats.mean + baseline.lead_on_new_items.mean,
                1e-12);
    EXPECT_GT(baseline.lead.margin, 0);
  }
}

TEST_P(ShopTest, NothingThatIsHeldOutChangesAWeightOrAPrior) {
  const Log log = ShopLog();
  const Split split = Must(SplitFor({}, log));
  LogBuilder other;
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History own = log.history(user);
    for (int64_t i = 0; i < own.size(); ++i) {
      const int32_t shift = i < split.Training(user).size() ? 0 : 1;
      other.Add(log.users()[user], log.items()[(own.items[i] + shift) % log.items().size()],
                {own.times[i] + int64_t{999'999} * shift});
    }
  }
  RunConfig config = Config(2);
  config.model.prior = config.train.half_life = 0.5;
  ExpectSameWeights(Must(Train(config, log)), Must(Train(config, other.Build())));
}

TEST_P(ShopTest, ASplitByTimeScoresTheRecommendationsAtThePeriodsStart) {
  const Log log = ShopLog();
  RunConfig config = Config(1);
  config.precision = DType::kF32;
  config.split = {.by_time = true, .validation_from = "1970-01-04", .test_from = "1970-01-06"};
  const TrainResult result = Must(Train(config, log));
  const Model model = Must(Model::From(result.model, {.device = GetParam()}));
  double hits = 0;
  double users = 0;
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History own = log.history(user);
    const int64_t before = std::ranges::lower_bound(own.times, 5 * 86'400) - own.times.begin();
    if (before == own.size()) continue;
    const History history = own.Slice(0, before);
    const std::string best = model.RecommendEach({&history, 1}, 1).front().items.front().id;
    hits += std::ranges::count(own.items.subspan(before), log.items().Find(best)) > 0 ? 1 : 0;
    ++users;
  }
  EXPECT_GT(hits, 0);
  EXPECT_NEAR(result.report.evaluation.test["HR@1"], hits / users, 1e-12);
}

}  // namespace
}  // namespace reel
