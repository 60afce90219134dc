#include "reel/ops/ranking/ranking.h"

#include <numeric>

#include "reel/tests/support.h"

namespace reel {
namespace {

REEL_TEST_ON_EACH_DEVICE(RankingTest);

Tensor Column(const std::vector<float>& values) {
  return Tensor::Of(values).Reshape({std::ssize(values), 1});
}

// Small integers, whose products are exact in any precision and often tie.
Tensor RandomIntegers(int64_t rows, int64_t cols, Random& random) {
  return Tabulate(rows, cols,
                  [&](int64_t, int64_t) { return static_cast<double>(random.Below(15) - 7); });
}

// Every id that `user` may be given, best first, and the scores of all.
std::pair<std::vector<int32_t>, std::vector<double>> PlainRanking(
    const OpArguments& in, int64_t user, std::span<const int32_t> excluded) {
  std::vector<int32_t> order;
  std::vector<double> scores;
  for (int32_t item = 0; item < in[1].rows(); ++item) {
    scores.push_back(
        SumOver(in[0].cols(), [&](int64_t d) { return in.At(0, user, d) * in.At(1, item, d); }));
    if (std::ranges::count(excluded, item) == 0) order.push_back(item);
  }
  std::ranges::stable_sort(order, std::greater(), [&](int32_t item) { return scores[item]; });
  return {order, scores};
}

TEST_P(RankingTest, MatchesASortOfAllScores) {
  constexpr int64_t kSeen = 4;
  constexpr int64_t kBest = 7;
  Random random(3);
  for (const auto& [users, items] :
       {std::pair<int64_t, int64_t>{0, 20}, {1, 20}, {9, 31}, {20, 1003}}) {
    const OpArguments plain = {
        {RandomIntegers(users, 8, random), RandomIntegers(items, 8, random)}};
    const Tensor states =
        plain[0].To(GetParam().is_cuda() ? DType::kBF16 : DType::kF32).To(GetParam());
    const Tensor table = plain[1].To(DType::kF32).To(GetParam());
    const Jagged seen = RandomIds(std::vector<int64_t>(users, kSeen), items);
    const Tensor targets = RandomIds({users}, items).values();
    const TopItems top = FindTopItems(states, table, kBest, seen);
    const std::vector<int32_t> ranks =
        RankTargets(states, table, targets, seen).ToVector<int32_t>();

    for (int64_t user = 0; user < users; ++user) {
      const auto [order, scores] = PlainRanking(
          plain, user, seen.values().Rows(user * kSeen, (user + 1) * kSeen).ToVector<int32_t>());
      const int32_t target = targets.ToVector<int32_t>()[user];
      const auto rivals = std::ranges::count_if(
          order, [&](int32_t item) { return scores[item] >= scores[target]; });
      EXPECT_EQ(ranks[user], std::ranges::count(order, target) > 0 ? rivals : kUnranked);
      EXPECT_EQ(top.ids.Rows(user, user + 1).ToVector<int32_t>(),
                std::vector(order.begin(), order.begin() + kBest));
      EXPECT_EQ(top.scores.Rows(user, user + 1).ToVector<double>()[0], scores[order[0]]);
    }
  }
}

TEST_P(RankingTest, TakesLongListsAndScoresThatCrowdInFewShares) {
  // A GPU's thread looks at every 256th item.
  std::vector<float> scores(256 * 300);
  for (size_t item = 0; item < scores.size(); ++item) scores[item] = static_cast<float>(item % 256);
  for (const int64_t k : {2, 10, 256, 400}) {
    const TopItems top = FindTopItems(Column({1}), Column(scores), k).To(Device::Cpu());
    for (int64_t place = 0; place < k; ++place) {
      ASSERT_EQ(top.ids.span<const int32_t>()[place], 255 - place / 300 + 256 * (place % 300)) << k;
      ASSERT_EQ(top.scores.span<const float>()[place], 255 - place / 300);
    }
  }
}

TEST_P(RankingTest, EachTileKeepsItsOwnUsers) {
  constexpr int32_t kUsers = 1100;
  std::vector<float> scores(8201);
  std::iota(scores.rbegin(), scores.rend(), 0.0F);
  std::vector<int32_t> targets(kUsers);
  std::iota(targets.begin(), targets.end(), 1);
  std::vector<int32_t> seen(kUsers, 0);
  seen.back() = kUsers;
  const Tensor states = Column(std::vector<float>(kUsers, 1));
  const Jagged excluded(Tensor::Of(seen), SegmentsOf(std::vector<int64_t>(kUsers, 1)));

  std::vector<int32_t> expected = targets;
  expected.back() = kUnranked;
  EXPECT_EQ(RankTargets(states, Column(scores), Tensor::Of(targets), excluded).ToVector<int32_t>(),
            expected);
  expected.assign(kUsers, 1);
  expected.back() = 0;
  EXPECT_EQ(FindTopItems(states, Column(scores), 1, excluded).ids.ToVector<int32_t>(), expected);
}

TEST_P(RankingTest, TiesAndNansCountAgainstTheTarget) {
  const Tensor table = Column({2, 2, std::nanf(""), 1});
  const Tensor ranks = RankTargets(Column({1, 1, 1, 1}), table, Tensor::Of<int32_t>({0, 2, 3, -1}));
  EXPECT_THAT(ranks.ToVector<int32_t>(), ElementsAre(3, kUnranked, 4, kUnranked));
}

TEST_P(RankingTest, PadsWhenTheItemsRunOut) {
  const TopItems top = FindTopItems(Column({1}), Column({-2, std::nanf(""), -1, 5}), 5,
                                    {Tensor::Of<int32_t>({3}), SegmentsOf({1})});
  EXPECT_THAT(top.ids.ToVector<int32_t>(), ElementsAre(2, 0, -1, -1, -1));
}

}  // namespace
}  // namespace reel
