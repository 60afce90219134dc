// Labels from a log to an answer.
#include <cmath>

#include "reel/serve/streams.h"
#include "reel/tests/clicks.h"
#include "reel/tests/serve/models.h"
#include "reel/tests/shelves.h"
#include "reel/tests/train/training.h"
#include "reel/train/eval/evaluate.h"

namespace reel {
namespace {

using ::testing::DoubleNear;
using ::testing::FloatNear;
using ::testing::NanSensitiveFloatNear;
using ::testing::Pointwise;

class LabelsTest : public TrainingTest {
 protected:
  static RunConfig Recipe(int64_t epochs, RankLayout layout = RankLayout::kInterleaved) {
    RunConfig config = Config(epochs);
    config.model.rank = {.labels = Clicks::Conditions(), .layout = layout};
    config.model.repeats = config.exclude_seen = Toggle::kOff;
    config.split.horizon = 3;
    return config;
  }
  static Model Served(const StoredModel& stored) {
    return Must(Model::From(stored, {.device = GetParam(), .precision = DType::kF32}));
  }
  static Request HistoryOf(int user, int events) {
    Request request;
    for (int event = 0; event < events; ++event) {
      request.history.push_back(Clicks::Id(event * 5 % Clicks::kItems));
      request.times.push_back(event / 2 * int64_t{100});
      request.details.push_back(Clicks::CellsOf(user, event * 5 % Clicks::kItems));
    }
    return request;
  }
  static Stream Replayed(const Request& request, StreamPool& pool) {
    const Stream stream = Must(pool.Open(request.user));
    for (size_t event = 0; event < request.history.size(); ++event)
      pool.Append(stream, request.history[event], request.times[event], request.details[event]);
    return stream;
  }
};

INSTANTIATE_TEST_SUITE_P(, LabelsTest, ::testing::Values(Device::Cpu(), Device::Cuda()),
                         OnEachDevice::NameOf);

TEST_P(LabelsTest, BothLayoutsLearnTheItemAndTheHistorysActions) {
  for (const RankLayout layout : {RankLayout::kInterleaved, RankLayout::kLast}) {
    RunConfig config = Recipe(60, layout);
    config.model.attention = AttentionKind::kSoftmax;
    config.model.rank.weight = 30;
    const TrainResult trained = Must(Train(config, Clicks::Events()));
    const Evaluation& evaluation = trained.report.evaluation;
    EXPECT_GT(evaluation.test["liked/user_auc"], 0.95);
    EXPECT_LT(evaluation.test["liked/log_loss"], 0.3);
    EXPECT_GT(evaluation.test["bought/auc"], 0.99);
    // Means see that items are bought, but not who likes which.
    EXPECT_GT(evaluation.means["bought/auc"], 0.99);
    EXPECT_LT(evaluation.means["liked/auc"], 0.8);
    EXPECT_EQ(trained.report.curves.Best()->metrics.Deciding().name, "log_loss");

    const Model model = Served(trained.model);
    for (const int user : {0, 1}) {
      const Scores scores = model.Score(HistoryOf(user, 8), {"item4", "item7"});
      EXPECT_GT(scores.At(user, "liked"), 0.7);
      EXPECT_LT(scores.At(1 - user, "liked"), 0.3);
      EXPECT_GT(scores.At(0, "bought"), 0.9);
    }

    // Without a history, the head gives the shares of the users who like each. Calibration on this
    // log, which has no noise, would only sharpen them.
    StoredModel raw = trained.model;
    raw.weights["rank.calibration"] =
        Tensor::Of<float>({0, 0, 1, 1, 0, 0, 0, 0}, Device::Cpu()).Reshape({4, 2});
    EXPECT_THAT(Served(raw).Score({}, {"item4", "item7"}).values,
                Pointwise(FloatNear(0.2F), {1.0F, 1.0F / 3, 0.0F, 2.0F / 3}));
  }
}

TEST_P(LabelsTest, ScoresKeepTheirRowsAndDoNotDependOnEachOther) {
  const Model model = Served(Must(Train(Recipe(2), Clicks::Events())).model);
  const Request request = HistoryOf(0, 20);
  const std::vector<std::string> candidates = {"item9", "nothing", request.history.back(), "item9",
                                               "item1"};
  const Scores all = model.Score(request, candidates);
  EXPECT_THAT(all.columns, ElementsAre("bought", "liked"));
  ASSERT_EQ(all.size(), 5);
  for (int64_t row = 0; row < all.size(); ++row) {
    EXPECT_EQ(std::isnan(all.At(row, "liked")), row == 1);
    EXPECT_THAT(model.Score(request, {candidates[row]}).values,
                Pointwise(NanSensitiveFloatNear(1e-5F), all[row]));
  }
  EXPECT_EQ(model.Score(request, {}).size(), 0);
  EXPECT_THAT([&] { all.At(0, "loved"); }, Fails("there is no column \"loved\""));

  // More than are encoded at once.
  std::vector<std::string> many(66'000, "item1");
  many.back() = "item9";
  EXPECT_THAT(all[0], Pointwise(FloatNear(1e-5F), model.Score(request, many)[65'999]));
}

TEST_P(LabelsTest, AStreamScoresAsItsHistoryDoes) {
  std::vector<RunConfig> configs(6, Recipe(1));
  configs[0].model.bias = RelativeBias::kTime;
  configs[0].model.prior = 0.5;
  configs[1].model.time_anchor = TimeAnchor::kRequest;
  configs[2].visits = Toggle::kOn;
  configs[3].model.rank.layout = RankLayout::kLast;
  configs[4].model.rank = configs[5].model.rank = {};
  configs[5].model.repeats = Toggle::kOn;
  const std::vector<std::string> candidates = {"item3", "item5", "nothing", "item0"};
  for (const RunConfig& config : configs) {
    const Model model =
        Served(Must(Train(config, Clicks::Events().WithUserTable(Shelves::Users()))).model);
    StreamPool pool(model, {.slots = 4, .slide = 1});
    for (const int events : {0, 1, 12, 15}) {
      Request request = HistoryOf(1, events);
      request.user = Shelves::UserCells(3);
      const Stream stream = Replayed(request, pool);
      const float best = pool.Recommend(stream, 1).items[0].score;
      request.time = 5000;
      EXPECT_THAT(pool.Score({stream, request.time}, candidates).values,
                  Pointwise(NanSensitiveFloatNear(2e-4F), model.Score(request, candidates).values))
          << events;
      EXPECT_EQ(pool.Recommend(stream, 1).items[0].score, best);
    }
  }
}

TEST_P(LabelsTest, WithoutLabelsAScoreIsThatOfARecommendation) {
  for (const Toggle exclude_seen : {Toggle::kOff, Toggle::kOn}) {
    RunConfig config = Config(1);
    config.exclude_seen = exclude_seen;
    const Model model = Served(Must(Train(config, Clicks::Events())).model);
    for (const Request& request : {HistoryOf(0, 5), Request()}) {
      const Recommendation best = model.Answer(request, Clicks::kItems);
      const Scores scores = model.Score(request, best.Ids());
      EXPECT_EQ(scores.by_popularity, request.history.empty());
      for (int64_t row = 0; row < scores.size(); ++row)
        EXPECT_NEAR(scores.At(row, "score"), best.items[row].score, 1e-4);
    }
    EXPECT_TRUE(
        std::isfinite(model.Score(HistoryOf(0, 5), {"item0"}).At(0, "score")));  // a seen one
  }
}

TEST_P(LabelsTest, ARunResumesAndRefitsExactlyWithOrWithoutAGraph) {
  for (const RankLayout layout : {RankLayout::kInterleaved, RankLayout::kLast}) {
    for (const bool is_shop : {false, true}) {
      RunConfig config = Recipe(2, layout);
      config.train.refit = true;
      if (is_shop) {
        config.model.repeats = Toggle::kOn;
        config.negatives = {8, {"uniform"}};
        config.train.batch_tokens = 100;
        config.train.accumulate = 2;
        config.train.recompute = true;
        config.train.half_life = config.train.recency = 1;
      }
      const Log log = Clicks::Events(is_shop ? 2 : 1);
      const TrainResult unbroken = Must(Train(config, log));
      EXPECT_EQ(unbroken.model.config.visits, is_shop);
      std::optional<Checkpoint> checkpoint;
      ExpectSameWeights(unbroken, TrainInPieces(config, log, checkpoint));
      config.model.rank.labels["liked"] = "stars >= 3";
      EXPECT_THAT(Outcome(TrainOn(config, log, checkpoint)), HasSubstr("rank.labels was"));
    }
  }
}

TEST_P(LabelsTest, AWarmStartKeepsTheHeadOnlyForTheSameLabels) {
  const ScratchDirectory directory;
  const std::vector<LabelConditions> all = {
      {}, Clicks::Conditions(), {{"bought", "event == buy"}, {"liked", "stars < 4"}}};
  const auto train = [&](const LabelConditions& labels, bool goes_on) {
    RunConfig config = Recipe(1);
    config.model.rank.labels = labels;
    if (goes_on) {
      config.train.init_from = directory.Path("model");
      config.train.lr = 0;
    }
    return Must(Train(config, Clicks::Events())).model;
  };
  for (const LabelConditions& before : all) {
    StoredModel earlier = train(before, false);
    earlier.trained = {};
    ASSERT_EQ(Outcome(WriteModelFile(directory.Path("model"), earlier)), "OK");
    for (const LabelConditions& now : all) {
      const StoredModel later = train(now, true);
      ExpectAlike(Served(later).Answer(HistoryOf(0, 5), 5),
                  Served(earlier).Answer(HistoryOf(0, 5), 5));
      EXPECT_EQ(Served(later).labels().size(), now.size());
      if (before.empty() || now.empty()) continue;
      const auto last_layer = [](const StoredModel& model) {
        return model.weights.at("rank.out.weight").ToVector<float>();
      };
      EXPECT_EQ(last_layer(later) == last_layer(earlier), now == before);
    }
  }
}

TEST_P(LabelsTest, ANewItemIsScoredByItsFeatures) {
  RunConfig config = Recipe(1);
  config.model.rank.labels = {{"bought", "event == buy"}};
  const Model model = Served(Must(Train(config, Shelves::Whole())).model);
  const Scores scores =
      model.Score({{"item1"}}, {Shelves::Id(Shelves::kSold), Shelves::Id(Shelves::kSold + 1)});
  EXPECT_THAT(scores.values, Each(FloatNear(0.5F, 0.49F)));
  EXPECT_NE(scores.values[0], scores.values[1]);
}

TEST_P(LabelsTest, AnyMetricCanChooseTheEpoch) {
  for (const char* metric : {"liked/log_loss", "liked/user_auc", "HR@1"}) {
    RunConfig config = Recipe(5);
    config.metric = metric;
    config.train.eval_every = 1;
    const RunReport report = Must(Train(config, Clicks::Events())).report;
    std::vector<double> values;
    values.reserve(report.curves.validation.size());
    for (const ValidationPoint& point : report.curves.validation)
      values.push_back(point.metrics[metric]);
    const auto best = config.metric.ends_with("loss") ? std::ranges::min_element(values)
                                                      : std::ranges::max_element(values);
    EXPECT_EQ(report.best_epoch, best - values.begin() + 1);
    EXPECT_THAT(report.evaluation.validation[metric], DoubleNear(*best, 1e-6));
  }
}

// The stars of this log are noise, which a long training learns by heart.
TEST_P(LabelsTest, CalibrationUndoesOverconfidenceInTheShippedModelToo) {
  RunConfig config = Recipe(60);
  config.model.rank = {.labels = {{"liked", "stars >= 2"}}, .weight = 30};
  config.model.dropout = 0;
  config.split.horizon = 2;
  config.train.refit = true;
  const TrainResult trained = Must(Train(config, Shelves::Visits()));
  // Those of a coin that comes up three times in five.
  EXPECT_NEAR(trained.report.evaluation.test["liked/log_loss"], 0.673, 0.05);
  const Tensor& calibration = trained.model.weights.at("rank.calibration");
  EXPECT_LT(std::abs(calibration.ToVector<float>()[1]), 0.2);
  EXPECT_THAT(
      calibration,
      IsIdenticalTo(trained.evaluated.value_or(trained.model).weights.at("rank.calibration")));
}

TEST_P(LabelsTest, AHeadThatHasLearntNothingFallsBackOnTheMeans) {
  // Items and users both have their own chances of five stars.
  Random random(1);
  LogBuilder builder({{"stars", FeatureKind::kNumber}});
  for (int event = 0; event < 3000; ++event) {
    const int user = event % 150;
    const int64_t item = random.Below(20);
    const bool liked = random.Below(10) < 4 * (user % 2) + 4 * (item % 2) + 1;
    builder.Add(std::to_string(user), Clicks::Id(item), std::nullopt,
                {{"stars", liked ? "5" : "1"}});
  }
  RunConfig config = Recipe(1);
  config.model.rank.labels = {{"liked", "stars >= 4"}};
  config.model.max_len = 20;
  config.train.lr = 0;
  const Evaluation evaluation = Must(Train(config, builder.Build())).report.evaluation;
  EXPECT_GT(evaluation.means["liked/auc"], 0.75);
  EXPECT_NEAR(evaluation.test["liked/log_loss"], evaluation.means["liked/log_loss"], 0.01);
}

TEST_P(LabelsTest, ALabelThatCannotBeLearntOrJudgedIsNamed) {
  const auto outcome = [](const std::string& condition, const std::string& metric = "auto") {
    RunConfig config = Recipe(1);
    config.model.rank.labels["odd"] = condition;
    config.metric = metric;
    config.split.horizon = 1;
    return Outcome(Train(config, Clicks::Events()));
  };
  EXPECT_EQ(outcome("stars > 5"),
            "rank.labels.odd is constant: \"stars > 5\" holds for no training event");
  EXPECT_THAT(outcome("event != sell"), HasSubstr("holds for every training event"));
  EXPECT_EQ(outcome("price > 5"), "rank.labels.odd: the log has no column \"price\"");
  EXPECT_THAT(outcome("stars < 3", "odd/user_auc"), HasSubstr("raise data.split.horizon"));
  EXPECT_THAT(outcome("stars < 3", "even/auc"), HasSubstr("evaluation.metric is \"even/auc\""));
}

TEST(LabelFiguresTest, TheyMatchASumByHand) {
  const LabelFigures figures = FiguresOf({{0, 0.8F, true},
                                          {0, 0.5F, false},
                                          {0, 0.5F, true},
                                          {1, 0.9F, false},
                                          {1, 0.1F, true},
                                          {2, 0.25F, false}});
  EXPECT_DOUBLE_EQ(figures.auc, (2 + 1.5 + 0) / 9);
  EXPECT_DOUBLE_EQ(figures.user_auc, (0.75 + 0) / 2);
  EXPECT_NEAR(figures.log_loss, -std::log(0.8 * 0.5 * 0.5 * 0.1 * 0.1 * 0.75) / 6, 1e-6);
  ASSERT_EQ(figures.calibration.size(), 5);
  const auto [candidates, predicted, observed] = figures.calibration[2];
  EXPECT_THAT((std::array{static_cast<double>(candidates), predicted, observed}),
              ElementsAre(2, 0.5, 0.5));
  EXPECT_TRUE(std::isnan(FiguresOf({{0, 0.5F, true}, {1, 0.4F, false}}).user_auc));
}

TEST(RerankTest, ItOrdersByTheWeightedSum) {
  const Recommendation retrieved = {.items = {{"a", 3}, {"b", 2}, {"c", 1}}};
  const Scores scores = {.columns = {"bought", "liked"}, .values = {0, 0.5, 0.25, 0.25, 0, 0.5}};
  const auto [best, own] = Rerank(retrieved, scores, {{"bought", 4}, {"liked", 1}}, 2);
  EXPECT_THAT(best.Ids(), ElementsAre("b", "a"));
  EXPECT_EQ(best.items[0].score, 1.25);
  EXPECT_THAT(own.values, ElementsAre(0.25, 0.25, 0, 0.5));
  EXPECT_THAT([&] { Rerank(retrieved, scores, {{"loved", 1}}, 2); },
              Fails("there is no label \"loved\""));
}

}  // namespace
}  // namespace reel
