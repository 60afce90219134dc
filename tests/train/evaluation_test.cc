#include <set>

#include "reel/data/read/log_builder.h"
#include "reel/models/popularity.h"
#include "reel/models/scorer.h"
#include "reel/ops/ranking/ranking.h"
#include "reel/tests/serve/models.h"
#include "reel/tests/support.h"
#include "reel/train/eval/evaluate.h"

namespace reel {
namespace {

TEST(EvaluationTest, SummarizesRanks) {
  const Metrics metrics = Summarize({{1, 3, 7, kUnranked}, {0, 1, 2, 3, 4}}, {{3, 10}});
  EXPECT_THAT(std::span(metrics.all).first(3),
              ElementsAre(Metric{"HR@3", 0.5}, Metric{"NDCG@3", 1.5 / 4},
                          Metric{"MRR@3", (1 + 1.0 / 3) / 4}));
  EXPECT_EQ(metrics.Deciding().name, "NDCG@3");
  EXPECT_EQ(metrics["HR@10"], 0.75);
  EXPECT_DOUBLE_EQ(metrics["NDCG@10"], (1 + 0.5 + 1.0 / 3) / 4);
  EXPECT_THAT([&] { return metrics["HR@5"]; }, Fails("none named HR@5"));
}

TEST(EvaluationTest, ASetCountsEveryTargetInNdcgAndItsBestInTheRest) {
  const TargetRanks ranks = {{3, kUnranked, 1, 2}, {0, 3, 4}};
  const Scoring scoring = {.cutoffs = {3, 1}, .sets = true};
  const Metrics metrics = Summarize(ranks, scoring);
  const double second = 1 / std::log2(3);
  EXPECT_DOUBLE_EQ(metrics["NDCG@3"], (1.5 / (1.5 + second) + second) / 2);
  EXPECT_EQ(metrics["MRR@3"], 0.75);
  EXPECT_EQ(metrics["NDCG@1"], 0.5);
  EXPECT_EQ(metrics["HR@1"], 0.5);
  EXPECT_DOUBLE_EQ(DecidingGain(ranks.Of(0), 0, scoring), 0.5 / (1.5 + second));
}

TEST(EvaluationTest, PopularityIsRankedAsAModelWouldBe) {
  constexpr int64_t kUsers = 200;
  constexpr int64_t kItems = 12;
  constexpr int64_t kLength = 5;
  const std::vector<int32_t> small_counts = RandomIds({kItems}, 6).values().ToVector<int32_t>();
  const Jagged seen = RandomIds(std::vector<int64_t>(kUsers, kLength), kItems);
  const Tensor targets = RandomIds({kUsers - 1}, kItems, 1).values();
  std::vector<History> histories(kUsers);
  for (int64_t user = 0; user < kUsers; ++user)
    histories[user].items = seen.values().span<const int32_t>().subspan(user * kLength, kLength);
  const Tensor table =
      Tabulate(kItems, 1, [&](int64_t item, int64_t) { return small_counts[item]; });
  for (const bool exclude : {false, true}) {
    EXPECT_EQ(Popularity({small_counts.begin(), small_counts.end()}, {.exclude_seen = exclude})
                  .Rank(histories, targets.ToVector<int32_t>()),
              RankTargets(Tensor::Full({kUsers, 1}, 1, DType::kF64), table, targets,
                          exclude ? seen : Jagged())
                  .ToVector<int32_t>());
  }
}

TEST(EvaluationTest, AlsoSeenItemsCountAsAHistorysOwn) {
  const std::vector<int32_t> items = {4, 2, 4, -1, 7, 2};
  const std::span all(items);
  const std::vector<History> also(10, {.items = all.first(1), .also_seen = all.subspan(1)});
  const std::vector<int32_t> targets = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  const std::vector<int64_t> counts = {1, 5, 9, 5, 7, 0, 3, 5, 8, 2};
  EXPECT_THAT(Popularity(counts, {.exclude_seen = true}).Rank(also, targets),
              ElementsAre(6, 3, kUnranked, 3, kUnranked, 7, 4, kUnranked, 1, 5));
  const Popularity plain(counts, {});
  EXPECT_EQ(plain.Rank(also, targets), plain.Rank(std::vector<History>(10, {all}), targets));

  // The model sees only the first item, which also ends the other history.
  const std::vector<int32_t> reversed(items.rbegin(), items.rend());
  const Recommender model({.dim = 8, .blocks = 1, .max_len = 1}, 10);
  const Scorer scorer(model, {.exclude_seen = true});
  EXPECT_EQ(scorer.Rank(also, targets), scorer.Rank(std::vector<History>(10, {reversed}), targets));
}

REEL_TEST_ON_EACH_DEVICE(RecallTest);

TEST_P(RecallTest, IsTheShareOfDistinctComingItemsInTheRecommendations) {
  LogBuilder builder;
  Random random(1);
  // Some items repeat, and item 30 is unknown.
  for (int event = 0; event < 900; ++event)
    builder.Add(std::to_string(event % 60),
                std::to_string(event < 60 ? 0 : random.Below(event < 840 ? 30 : 31)));
  const Model model =
      Must(Model::From(RandomModel({.dim = 8, .blocks = 1, .time_anchor = std::nullopt}),
                       {.device = GetParam(), .exclude_seen = true, .precision = DType::kF32}));
  const Log log = builder.Build().WithItems(model.items());
  const Split split(log, {.horizon = 4});
  const HeldOutEvents test = split.HoldOut(HeldOut::kTest);
  const std::vector<Recommendation> answers = model.RecommendEach(test.histories, 5);
  double recall = 0;
  double hit_rate = 0;
  for (size_t user = 0; user < answers.size(); ++user) {
    const std::set<int32_t> wanted(test.targets[user].begin(), test.targets[user].end());
    for (const std::string& id : answers[user].Ids()) {
      const int32_t item = model.items().Find(id).value_or(-2);
      recall += static_cast<double>(wanted.count(item)) / static_cast<double>(60 * wanted.size());
      hit_rate += item == test.targets[user].front() ? 1.0 / 60 : 0;
    }
  }
  const Evaluation evaluation = Evaluate(model, split, std::vector<int64_t>{5, 30});
  EXPECT_GT(recall, 0);
  EXPECT_NEAR(evaluation.test.Deciding().value, recall, 1e-12);
  EXPECT_NEAR(evaluation.test["HR@5"], hit_rate, 1e-12);
  // With room for every item, each ranking finds just those that are known and unseen.
  EXPECT_EQ(evaluation.popularity["Recall@30"], evaluation.test["Recall@30"]);
}

}  // namespace
}  // namespace reel
