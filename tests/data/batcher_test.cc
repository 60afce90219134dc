#include "reel/data/batcher.h"

#include <numbers>
#include <set>

#include "reel/data/read/synthetic.h"
#include "reel/data/split.h"
#include "reel/tests/data/logs.h"

namespace reel {
namespace {

TEST(VocabularyTest, FindsItsIdsAndNoOthers) {
  const Vocabulary vocabulary({"007", "7", "é"});
  EXPECT_EQ(vocabulary.Find("007"), 0);
  EXPECT_EQ(vocabulary.Find("é"), 2);
  for (const char* other : {"", "07", "70", "\xff"})
    EXPECT_EQ(vocabulary.Find(other), std::nullopt);
  EXPECT_EQ(Vocabulary().Find("7"), std::nullopt);
  EXPECT_EQ(Union(vocabulary, Vocabulary({"1", "7"})), Vocabulary({"007", "1", "7", "é"}));
  EXPECT_THAT([] { Vocabulary({"b", "a"}); }, Fails("not distinct and ascending"));
}

TEST(LogTest, TakesOnAnotherVocabulary) {
  const Log log = LogOf({"cab"}).WithItems(Vocabulary({"b", "c"}));
  EXPECT_THAT(log.history(0).items, ElementsAre(1, -1, 0));
}

TEST(BatcherTest, PacksCropsWithAFutureThatStopsBeforeHeldOutEvents) {
  const Log log = LogOf({"abcdefgh", "ijkl"});
  const Batch batch = Batcher(Split(log), {.max_len = 2, .batch_tokens = 6, .window = 3})
                          .Pack(BatchPlan{{0, 0, 2}, {1, 0, 1}, {0, 3, 2}});
  EXPECT_THAT(batch.events.items.ToVector<int32_t>(), ElementsAre(0, 1, 8, 3, 4, -1));
  EXPECT_THAT(batch.events.times.ToVector<int64_t>(), ElementsAre(10, 20, 10, 40, 50, 0));
  EXPECT_THAT(batch.events.requests.Rows(0, 4).ToVector<int64_t>(), ElementsAre(30, 20, 60, 0));
  EXPECT_THAT(batch.row_weights.ToVector<float>(), ElementsAre(0.2F, 0.2F, 0.2F, 0.2F, 0.2F, 0));
  EXPECT_THAT(batch.future.values().Rows(0, 8).ToVector<int32_t>(),
              ElementsAre(1, 2, 3, 4, 9, 4, 5, -1));
  EXPECT_THAT(batch.future.segments().offsets().Rows(0, 5).ToVector<int64_t>(),
              ElementsAre(0, 4, 5, 7, 7));
}

TEST(BatcherTest, LeavesNoRoomThatCropsOfOneLengthCannotFill) {
  const Log log = LogOf({"abcdefghij", "abcdefghijkl"});
  const Batcher batcher(Split(log), {.max_len = 3, .batch_tokens = 8});
  EXPECT_EQ(batcher.capacity().rows, 6);
  EXPECT_THAT(batcher.PlanEpoch(Random(1)), Each(::testing::SizeIs(2)));
}

TEST(BatcherTest, CanTakeOnlyTheLatestInputs) {
  const Log log = LogOf({"abcdefghij", "a"});
  const Batcher batcher(Split(log), {.max_len = 3, .batch_tokens = 9, .latest_only = true});
  EXPECT_THAT(batcher.PlanEpoch(Random(1)),
              ElementsAre(ElementsAre(::testing::FieldsAre(0, 4, 3))));
}

TEST(BatcherTest, RecencyWeighsLaterRowsMoreAndKeepsTheLossAMean) {
  const Log log = LogOf({"abcdef"});
  // The surplus halves with each event.
  const Batcher batcher(Split(log),
                        {.max_len = 3, .batch_tokens = 3, .recency = 1 / std::numbers::ln2});
  EXPECT_THAT(batcher.Pack(BatchPlan{{0, 0, 3}}).row_weights,
              IsNear(Tensor::Of<float>({1.25 / 4.75, 1.5 / 4.75, 2 / 4.75}), 1e-6));
  EXPECT_THAT(batcher.Pack(BatchPlan{{0, 1, 1}}).row_weights,
              IsNear(Tensor::Of<float>({3 * 1.5 / 4.75, 0, 0}), 1e-6));
}

TEST(BatcherTest, AnEpochFitsItsCapacityAndCropsEachHistoryOftenEnough) {
  const Log log = GenerateLog({.users = 300, .items = 100, .min_len = 1, .max_len = 60});
  const Batcher batcher(Split(log), {.max_len = 16, .batch_tokens = 100, .window = 4});
  for (uint64_t seed = 0; seed < 5; ++seed) {
    std::vector<int64_t> crops(log.users().size());
    int64_t tokens = 0;
    for (const BatchPlan& plan : batcher.PlanEpoch(Random(seed))) {
      EXPECT_EQ(batcher.Pack(plan).events.items.rows(), 100);
      tokens += TokensIn(plan);
      for (const Crop& crop : plan) ++crops[crop.user];
    }
    EXPECT_EQ(tokens, batcher.tokens_per_epoch());
    for (int32_t user = 0; user < log.users().size(); ++user) {
      EXPECT_EQ(crops[user], (Split(log).Training(user).size() - 1 + 15) / 16);
    }
  }
}

TEST(BatcherTest, CropsReachEveryPlaceInALongHistory) {
  const Log log = LogOf({"abcdefghij"});
  const Batcher batcher(Split(log), {.max_len = 3, .batch_tokens = 9});
  std::set<int64_t> firsts;
  for (uint64_t seed = 0; seed < 30; ++seed)
    firsts.insert(batcher.PlanEpoch(Random(seed))[0][0].first);
  EXPECT_THAT(firsts, ElementsAre(0, 1, 2, 3, 4));
}

}  // namespace
}  // namespace reel
