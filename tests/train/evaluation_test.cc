#include "reel/train/evaluation.h"

#include "reel/ops/ranking/ranking.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

TEST(EvaluationTest, SummarizesRanks) {
  const Metrics metrics = Summarize(std::vector{1, 3, 7, kUnranked}, std::vector<int64_t>{3, 10});
  EXPECT_EQ(metrics[0], (MetricsAtK{3, 0.5, 1.5 / 4, (1 + 1.0 / 3) / 4}));
  EXPECT_EQ(metrics[1].hit_rate, 0.75);
  EXPECT_DOUBLE_EQ(metrics[1].ndcg, (1 + 0.5 + 1.0 / 3) / 4);
}

TEST(EvaluationTest, PopularityIsRankedAsAModelWouldBe) {
  constexpr int64_t kUsers = 200;
  constexpr int64_t kItems = 12;
  constexpr int64_t kLength = 5;
  const std::vector<int32_t> small_counts = RandomIds({kItems}, 6).values().ToVector<int32_t>();
  const Jagged seen = RandomIds(std::vector<int64_t>(kUsers, kLength), kItems);
  const Tensor targets = RandomIds({kUsers - 1}, kItems, 1).values();
  HeldOutEvents events = {.targets = targets.ToVector<int32_t>()};
  for (int64_t user = 0; user < kUsers; ++user) {
    events.histories.push_back(
        {seen.values().span<const int32_t>().subspan(user * kLength, kLength)});
  }
  const Tensor table =
      Tabulate(kItems, 1, [&](int64_t item, int64_t) { return small_counts[item]; });
  for (const bool exclude : {false, true}) {
    EXPECT_EQ(RankByPopularity(events, {small_counts.begin(), small_counts.end()}, exclude),
              RankTargets(Tensor::Full({kUsers, 1}, 1, DType::kF64), table, targets,
                          exclude ? seen : Jagged())
                  .ToVector<int32_t>());
  }
}

}  // namespace
}  // namespace reel
