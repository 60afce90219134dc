// Which items a user may be given: shortlists, and what counts as seen.
#include "reel/ops/ranking/ranking.h"
#include "reel/tests/serve/models.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

using ::testing::UnorderedElementsAre;

Model ModelOf(int items, const ModelOptions& options) {
  StoredModel stored = RandomModel({.dim = 8, .blocks = 1, .max_len = 4}, items);
  for (int item = 0; item < items; ++item) stored.item_counts[item] = item * 7 % 11;
  return Must(Model::From(stored, options));
}

std::vector<std::string> Without(std::vector<std::string> ids, const Model& model,
                                 std::span<const int32_t> items) {
  for (const int32_t item : items) {
    if (item >= 0) std::erase(ids, model.items()[item]);
  }
  return ids;
}

REEL_TEST_ON_EACH_DEVICE(EligibleTest);

TEST_P(EligibleTest, AShortlistOfAnotherModelNamesTheSameIds) {
  const ItemLists allow = {.allow = {{"7", "25", "100", "4"}}, .deny = {"4"}};
  const ItemLists deny = {.deny = {"7", "100"}};
  const Shortlist allowed(ModelOf(30, {}).items(), allow);
  const Shortlist denied(ModelOf(30, {}).items(), deny);
  for (const int items : {20, 30, 120}) {
    const Model model = ModelOf(items, {.device = GetParam()});
    StreamPool pool(model, {.slots = 1});
    const Stream stream = Must(pool.Open());
    pool.Append(stream, "1");
    for (const auto& [old, lists] : {std::pair(allowed, allow), std::pair(denied, deny)}) {
      const Shortlist own(model.items(), lists);
      EXPECT_TRUE(own.IsFor(Model(model).items()));
      EXPECT_EQ(old.For(model.items()).unknown(), own.unknown());
      ExpectAlike(model.Recommend({"1"}, kAll, old), model.Recommend({"1"}, kAll, own), 0);
      ExpectAlike(model.Recommend({}, kAll, old), model.Recommend({}, kAll, own), 0);
      ExpectAlike(pool.Recommend(stream, kAll, old), model.Recommend({"1"}, kAll, own));
    }
  }
  EXPECT_THAT(ModelOf(120, {.device = GetParam()}).Recommend({"1"}, kAll, allowed).Ids(),
              UnorderedElementsAre("7", "25", "100"));
}

TEST(PopularItemsTest, KeepTheirOrderInAShortlistOfAnyLength) {
  const Model model = ModelOf(200, {});
  const std::vector<std::string> order = model.Recommend({}, kAll).Ids();
  for (const int64_t denied : {1, 5, 100, 197, 200}) {
    const Shortlist among(model.items(), {.deny = {order.begin(), order.begin() + denied}});
    EXPECT_THAT(
        model.Recommend({}, 10, among).Ids(),
        ElementsAreArray(std::span(order).subspan(denied, std::min<int64_t>(10, 200 - denied))));
  }
}

TEST(PopularItemsTest, TakeNoScoring) {
  const Model model = ModelOf(200, {});
  StreamPool pool(model, {.slots = 1});
  const Stream stream = Must(pool.Open());
  model.ReleaseCachedMemory();
  EXPECT_TRUE(model.Recommend({"x"}, 10).by_popularity);
  EXPECT_TRUE(pool.Recommend(stream, 10).by_popularity);
  EXPECT_EQ(model.memory().bytes_cached, 0);
}

TEST_P(EligibleTest, AlsoSeenItemsAreLeftOutAndChangeNothingElse) {
  const std::vector<int32_t> known = {3, 8};
  const std::vector<int32_t> unknown = {-1};
  const std::vector<int32_t> also = {14, -1, 3, 25, 14, 6};
  const std::vector<History> plain = {{}, {known}, {unknown}, {}, {known}};
  std::vector<History> histories = plain;
  for (const size_t user : {0, 1, 2}) histories[user].also_seen = also;
  std::vector<int32_t> targets(histories.size() * 30);
  for (size_t i = 0; i < targets.size(); ++i) targets[i] = static_cast<int32_t>(i % 30);

  for (const bool exclude : {true, false}) {
    const Model model = ModelOf(30, {.device = GetParam(), .exclude_seen = exclude});
    const std::vector<int32_t> ranks = model.Rank(histories, targets);
    const Shortlist some(model.items(), {.deny = {"5", "21"}});
    for (size_t user = 0; user < histories.size(); ++user) {
      const auto expected = [&](const Shortlist& among) {
        return Without(model.RecommendEach(plain, kAll, among)[user].Ids(), model,
                       exclude ? histories[user].also_seen : std::span<const int32_t>());
      };
      const std::vector<std::string> all = expected({});
      EXPECT_EQ(model.RecommendEach(histories, kAll)[user].Ids(), all);
      EXPECT_EQ(model.RecommendEach(histories, kAll, some)[user].Ids(), expected(some));
      EXPECT_THAT(model.RecommendEach({&histories[user], 1}, 4)[0].Ids(),
                  ElementsAreArray(std::span(all).first(4)));
      for (int32_t item = 0; item < 30; ++item) {
        const auto place = std::ranges::find(all, model.items()[item]);
        EXPECT_EQ(ranks[user * 30 + item],
                  place == all.end() ? kUnranked : place - all.begin() + 1);
      }
    }
  }
}

}  // namespace
}  // namespace reel
