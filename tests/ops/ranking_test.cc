#include "reel/ops/ranking/ranking.h"

#include <numeric>

#include "reel/ops/linear/linear.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

REEL_TEST_ON_EACH_DEVICE(RankingTest);

constexpr float kLeftOut = -std::numeric_limits<float>::infinity();

Tensor Column(const std::vector<float>& values) {
  return Tensor::Of(values).Reshape({std::ssize(values), 1});
}

// f32 on the CPU, with `value(row, col)` in each place.
template <typename Value>
Tensor HostMatrix(int64_t rows, int64_t cols, const Value& value) {
  Tensor matrix = Tensor::Empty({rows, cols}, DType::kF32, Device::Cpu());
  auto* next = matrix.data<float>();
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t col = 0; col < cols; ++col) *next++ = static_cast<float>(value(row, col));
  }
  return matrix;
}

// Small integers, whose products are exact in any precision and often tie.
Tensor RandomIntegers(int64_t rows, int64_t cols, Random& random) {
  return HostMatrix(rows, cols, [&](int64_t, int64_t) { return random.Below(15) - 7; });
}

// States and a table in which each item scores its id, exactly in bf16.
std::pair<Tensor, Tensor> Ascending(int64_t users, int64_t items) {
  return {HostMatrix(users, 8, [](int64_t, int64_t col) { return int64_t{1} << 4 * col; }),
          HostMatrix(items, 8, [](int64_t item, int64_t col) { return item >> 4 * col & 15; })};
}

// Up to `k` ids, best first, of those whose scores are above -inf.
std::vector<int32_t> PlainBest(const std::vector<float>& scores, int64_t k) {
  const float* score = scores.data();
  std::vector<int32_t> ids(scores.size());
  int32_t* end = ids.data();
  for (int32_t item = 0, count = static_cast<int32_t>(ids.size()); item < count; ++item) {
    if (score[item] > kLeftOut) *end++ = item;
  }
  k = std::min(k, end - ids.data());
  std::partial_sort(ids.data(), ids.data() + k, end, [&](int32_t a, int32_t b) {
    return score[a] > score[b] || (score[a] == score[b] && a < b);
  });
  ids.resize(k);
  return ids;
}

int32_t PlainRank(const std::vector<float>& scores, int32_t target) {
  if (target < 0 || std::isnan(scores[target]) || scores[target] == kLeftOut) return kUnranked;
  const float own = scores[target];
  return static_cast<int32_t>(std::count_if(scores.data(), scores.data() + scores.size(),
                                            [&](float score) { return !(score < own); }));
}

// What the users of a test have seen and want, and the answers that follow from all their scores.
struct Expectation {
  Expectation(const Tensor& all_scores, int64_t k, int64_t most_seen) {
    Random random(5);
    const int64_t items = all_scores.cols();
    const auto any = [&] { return static_cast<int32_t>(random.Below(items + 1) - 1); };
    for (int64_t user = 0; user < all_scores.rows(); ++user) {
      std::vector<float> own = all_scores.Rows(user, user + 1).ToVector<float>();
      // Some have seen their best items, and some nothing. Ids repeat, and -1 comes up.
      std::vector<int32_t> had = user % 7 == 0 ? PlainBest(own, most_seen) : std::vector<int32_t>();
      for (int64_t i = most_seen > 0 ? user % 5 : 0; i > 0; --i)
        had.insert(had.end(), {any(), -1, static_cast<int32_t>(items - user % items - 1)});
      random.Shuffle(std::span(had));
      for (const int32_t item : had) {
        if (item >= 0) own[item] = kLeftOut;
      }
      seen.insert(seen.end(), had.begin(), had.end());
      lengths.push_back(std::ssize(had));

      std::vector<int32_t> best = PlainBest(own, k);
      best.resize(k, -1);
      for (const int32_t item : best) {
        ids.push_back(item);
        scores.push_back(item < 0 ? kLeftOut : own[item]);
      }
      const std::array choices = {any(), best.back(), any(), had.empty() ? -1 : had.front()};
      ranks.push_back(PlainRank(own, targets.emplace_back(choices[user % 4])));
    }
  }

  std::vector<int32_t> seen;
  std::vector<int64_t> lengths;
  std::vector<int32_t> targets;
  std::vector<int32_t> ids;
  std::vector<float> scores;
  std::vector<int32_t> ranks;
};

// Checks both functions on host matrices whose products are exact. A GPU tries each pair of dtypes.
void ExpectPlainAnswers(const Tensor& states, const Tensor& table, int64_t k, int64_t most_seen) {
  SCOPED_TRACE(::testing::Message() << states << " and " << table << " with k = " << k);
  const Expectation expected(ApplyLinear(states, table), k, most_seen);
  const Jagged seen =
      most_seen > 0 ? Jagged(Tensor::Of(expected.seen), SegmentsOf(expected.lengths)) : Jagged();
  const Device device = CurrentDevice();
  for (const auto& [left, right] : {std::pair(DType::kF32, DType::kF32),
                                    {DType::kBF16, DType::kF32},
                                    {DType::kBF16, DType::kBF16}}) {
    if (left != DType::kF32 && !device.is_cuda()) continue;
    SCOPED_TRACE(::testing::Message() << left << " by " << right);
    const Tensor users = states.To(device).To(left);
    const Tensor items = table.To(device).To(right);
    const TopItems top = FindTopItems(users, items, k, seen);
    EXPECT_EQ(top.ids.ToVector<int32_t>(), expected.ids);
    EXPECT_EQ(top.scores.ToVector<float>(), expected.scores);
    EXPECT_EQ(RankTargets(users, items, Tensor::Of(expected.targets), seen).ToVector<int32_t>(),
              expected.ranks);
  }
}

TEST_P(RankingTest, ShiftsAreAddedToTheScores) {
  Random random(4);
  for (const int64_t items : {20, 70'000}) {
    constexpr int64_t kUsers = 9;
    const Tensor states = RandomIntegers(kUsers, 8, random);
    const Tensor table = RandomIntegers(items, 8, random);
    const Tensor scores = ApplyLinear(states, table);
    std::vector<int32_t> ids;
    std::vector<float> amounts;
    std::vector<int64_t> lengths;
    for (int64_t user = 0; user < kUsers; ++user) {
      for (int64_t i = 0; i < user; ++i) {
        ids.push_back(i == 3 ? -1 : static_cast<int32_t>((user + i * (items / 10)) % items));
        amounts.push_back(static_cast<float>(random.Below(400) - 100));
        if (ids.back() >= 0) scores.data<float>()[user * items + ids.back()] += amounts.back();
      }
      lengths.push_back(user);
    }
    const Expectation expected(scores, 7, 0);
    const Jagged seen = {Tensor::Of(ids), SegmentsOf(lengths)};
    const Tensor shifts = Column(amounts);
    const DType dtype = GetParam().is_cuda() ? DType::kBF16 : DType::kF32;
    const Tensor users = states.To(GetParam()).To(dtype);
    const Tensor vectors = table.To(GetParam()).To(dtype);
    const TopItems top = FindTopItems(users, vectors, 7, seen, shifts);
    EXPECT_EQ(top.ids.ToVector<int32_t>(), expected.ids);
    EXPECT_EQ(top.scores.ToVector<float>(), expected.scores);
    EXPECT_EQ(
        RankTargets(users, vectors, Tensor::Of(expected.targets), seen, shifts).ToVector<int32_t>(),
        expected.ranks);
  }
}

TEST_P(RankingTest, MatchesASortOfAllScores) {
  struct Sizes {
    int64_t users, items, dim, k, most_seen;
  };
  Random random(3);
  // The CPU cuts a table of over 32,768 items. A GPU sweeps one of twice that, or with many users.
  for (const auto [users, items, dim, k, most_seen] : {Sizes{0, 20, 8, 7, 4},
                                                       {1, 20, 8, 7, 4},
                                                       {9, 31, 5, 300, 4},
                                                       {20, 1003, 8, 7, 4},
                                                       {1, 66'001, 256, 1, 0},
                                                       {517, 33'003, 72, 10, 50},
                                                       {17, 66'048, 128, 1, 3000},
                                                       {10, 66'001, 136, 3, 66'000},
                                                       {10, 40'001, 16, 700, 10}}) {
    const Tensor table = RandomIntegers(items, dim, random);
    for (int64_t item = 11; item < items; item += 1000)
      table.data<float>()[item * dim] = std::nanf("");
    ExpectPlainAnswers(RandomIntegers(users, dim, random), table, k, most_seen);
  }
}

TEST_P(RankingTest, TakesScoresThatAscendOrAllTie) {
  const auto [states, table] = Ascending(9, 66'003);
  ExpectPlainAnswers(states, table, 10, 3000);
  states.SetZero();
  ExpectPlainAnswers(states, table, 10, 3000);
  ExpectPlainAnswers(states, table, 300, 0);
}

TEST_P(RankingTest, HoldsNoRowOfAllScores) {
  constexpr int64_t kUsers = 64;
  const int64_t items = GetParam().is_cuda() ? 4'000'000 : 300'000;
  const Tensor states = Tensor::Zeros({kUsers, 1}, DType::kF32);
  const Tensor table = Tensor::Zeros({items, 1}, DType::kF32);
  const Context& context = Context::Current();
  context.TakePeakBytes();
  const int64_t before = context.bytes_in_use();
  EXPECT_THAT(FindTopItems(states, table, 1).ids.ToVector<int32_t>(), Each(0));
  EXPECT_THAT(RankTargets(states, table, Tensor::Zeros({kUsers}, DType::kI32)).ToVector<int32_t>(),
              Each(items));
  EXPECT_LT(context.TakePeakBytes() - before, table.bytes() * kUsers / 32);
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
  constexpr int32_t kUsers = 4200;
  std::vector<float> scores(33'001);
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

// Sizes that only a GPU cuts up or sweeps, and that would keep the CPU too long.
class LargeRankingTest : public OnEachDevice {};
INSTANTIATE_TEST_SUITE_P(, LargeRankingTest, ::testing::Values(Device::Cuda()),
                         OnEachDevice::NameOf);

TEST_P(LargeRankingTest, MatchesASortOfAllScores) {
  Random random(4);
  const Tensor table = RandomIntegers(620'003, 8, random);
  for (const int64_t k : {3, 300}) ExpectPlainAnswers(RandomIntegers(9, 8, random), table, k, 3000);
}

TEST_P(LargeRankingTest, EachSweepKeepsItsOwnUsers) {
  constexpr int32_t kUsers = 1800;
  constexpr int32_t kItems = 620'003;
  constexpr int32_t kBest = 300;
  std::vector<int32_t> seen;
  std::vector<int32_t> expected;
  for (int32_t user = 0; user < kUsers; ++user) {
    seen.push_back(kItems - 1 - user % kBest);
    for (int32_t item = kItems - 1; item >= kItems - 1 - kBest; --item) {
      if (item != seen.back()) expected.push_back(item);
    }
  }
  const auto [states, table] = Ascending(kUsers, kItems);
  const TopItems top =
      FindTopItems(states.To(GetParam()).To(DType::kBF16), table.To(GetParam()).To(DType::kBF16),
                   kBest, {Tensor::Of(seen), SegmentsOf(std::vector<int64_t>(kUsers, 1))});
  EXPECT_EQ(top.ids.ToVector<int32_t>(), expected);
}

TEST_P(LargeRankingTest, EqualRowsTieThoughTheirSumsRound) {
  constexpr int32_t kDistinct = 101;
  constexpr int32_t kCopies = 700;
  constexpr int32_t kUsers = 70;
  const Tensor rows = RandomNormal({kDistinct, 128});
  const Tensor table = Tensor::Empty({int64_t{kDistinct} * kCopies, 128}, DType::kBF16);
  for (int64_t first = 0; first < table.rows(); first += kDistinct)
    table.Rows(first, first + kDistinct).CopyFrom(rows);
  // A strided view.
  const Tensor states = RandomNormal({kUsers, 256}).To(DType::kBF16).Columns(128, 256);

  const std::vector<int32_t> ids = FindTopItems(states, table, 10).ids.ToVector<int32_t>();
  std::vector<int32_t> targets;
  for (int32_t user = 0; user < kUsers; ++user) {
    for (int32_t place = 0; place < 10; ++place)
      ASSERT_EQ(ids[user * 10 + place], ids[user * 10] % kDistinct + place * kDistinct);
    targets.push_back(ids[user * 10] + user * kDistinct);
  }
  EXPECT_THAT(RankTargets(states, table, Tensor::Of(targets)).ToVector<int32_t>(), Each(kCopies));
}

}  // namespace
}  // namespace reel
