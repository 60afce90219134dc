#include "reel/data/visits.h"

#include <numbers>

#include "reel/data/batcher.h"
#include "reel/data/item_priors.h"
#include "reel/tests/data/logs.h"

namespace reel {
namespace {

using ::testing::FloatEq;
using ::testing::Pointwise;

constexpr Pace kByVisit = {.visits = true};

// A user for each string, a visit for each word, 100 seconds apart, and an event for each letter.
Log VisitsOf(const std::vector<std::string>& histories) {
  LogBuilder builder;
  for (int user = 100; const std::string& history : histories) {
    int64_t time = 100;
    for (const char item : history) {
      if (item != ' ') builder.Add(std::to_string(user), std::string(1, item), {time});
      time += item == ' ' ? 100 : 0;
    }
    ++user;
  }
  return builder.Build();
}

TEST(VisitsTest, AStepIsTheDistinctItemsOfOneTime) {
  const Log log = VisitsOf({"cac b db"});
  const History history = log.history(0);
  EXPECT_EQ(kByVisit.Count(history), 3);
  EXPECT_EQ(Pace().Count(history), 6);
  EXPECT_EQ(kByVisit.After(history, 0, 2), 4);
  EXPECT_EQ(kByVisit.Before(history, 6, 2), 3);
  EXPECT_EQ(kByVisit.Before(history, 6, 9), 0);
  std::vector<int32_t> items;
  EXPECT_EQ(kByVisit.Read(history, 0, items), 3);
  EXPECT_THAT(items, ElementsAre(0, 2));
}

TEST(VisitsTest, WholeVisitsAreHeldOut) {
  const Log log = VisitsOf({"ab cd ef", "abc def"});
  const Split split(log, {.pace = kByVisit});
  EXPECT_THAT(split.TrainingLengths(), ElementsAre(2, 6));
  EXPECT_THAT(split.HoldOut(HeldOut::kValidation).targets, ElementsAre(ElementsAre(2, 3)));
  EXPECT_THAT(split.HoldOut(HeldOut::kTest).targets, ElementsAre(ElementsAre(4, 5)));
  EXPECT_THAT(split.Whole().TrainingLengths(), ElementsAre(6, 6));
}

TEST(VisitsTest, AutoNeedsTiesAndUsersWhoComeBack) {
  EXPECT_TRUE(HasVisits(VisitsOf({"ab c d e"})));
  EXPECT_FALSE(HasVisits(VisitsOf({"a b c d"})));
  // Sessions that only have a date.
  std::vector<std::string> sessions(30, "abcd");
  EXPECT_FALSE(HasVisits(VisitsOf(sessions)));
  sessions.emplace_back("ab c d e");
  EXPECT_FALSE(HasVisits(VisitsOf(sessions)));
  // A stray tie among clicks.
  std::vector<std::string> clicks(30, "a b c d");
  clicks.emplace_back("ab c d e");
  EXPECT_FALSE(HasVisits(VisitsOf(clicks)));
}

TEST(VisitsTest, ABatchListsEachRowsHabitsAndComingItems) {
  const Log log = VisitsOf({"ba cb d e f"});
  const Batcher batcher(Split(log, {.pace = kByVisit}),
                        {.max_len = 2, .batch_tokens = 2, .window = 2, .repeats = true});
  const Batch batch = batcher.Pack(BatchPlan{{0, 0, 2}});
  EXPECT_THAT(batch.events.times.ToVector<int64_t>(), ElementsAre(100, 200));
  EXPECT_THAT(batch.events.visits.values().Rows(0, 4).ToVector<int32_t>(), ElementsAre(0, 1, 1, 2));

  const RowItems& lists = batch.lists;
  const auto live = [](const Tensor& values) { return values.Rows(0, 8).ToVector<float>(); };
  EXPECT_THAT(lists.ids.segments().offsets().ToVector<int64_t>(), ElementsAre(0, 4, 8));
  EXPECT_THAT(lists.ids.values().Rows(0, 8).ToVector<int32_t>(),
              ElementsAre(0, 1, 2, 3, 0, 1, 2, 3));
  EXPECT_THAT(live(lists.facts.Columns(kIsHabit, kIsHabit + 1)),
              ElementsAre(1, 1, 0, 0, 1, 1, 1, 0));
  EXPECT_THAT(live(lists.next), ElementsAre(0, 0.25, 0.25, 0, 0, 0, 0, 0.5));
  // The visit after the next weighs 1 / e as much, and a held-out one nothing.
  constexpr float kLater = 0.5F / (1 + std::numbers::e_v<float>);
  constexpr float kNext = (0.5F - kLater) / 2;
  EXPECT_THAT(live(lists.order),
              Pointwise(FloatEq(), {0.0F, kNext, kNext, kLater, 0.0F, 0.0F, 0.0F, 0.5F}));
}

TEST(VisitsTest, EveryBatchFitsHoweverUnevenTheBaskets) {
  std::vector<std::string> histories(40, "a b a c b d");
  histories.emplace_back("a abcdefghijklmnopqrstuvwxyz b ABCDEFGHIJKLMNOPQRSTUVWXYZ c d e f g");
  const Log log = VisitsOf(histories);
  const Batcher batcher(Split(log, {.pace = kByVisit}),
                        {.max_len = 3, .batch_tokens = 6, .window = 3, .repeats = true});
  for (uint64_t seed = 0; seed < 10; ++seed) {
    int64_t tokens = 0;
    for (const BatchPlan& plan : batcher.PlanEpoch(Random(seed))) {
      const Batch batch = batcher.Pack(plan);
      EXPECT_EQ(batch.lists.ids.values().rows(), batcher.room().entries);
      EXPECT_EQ(batch.events.visits.values().rows(), batcher.room().members);
      tokens += TokensIn(plan);
    }
    EXPECT_EQ(tokens, batcher.tokens_per_epoch());
  }
}

std::vector<float> FactsOf(const Habits& habits) {
  std::vector<float> facts;
  habits.AppendFacts(facts);
  return facts;
}

TEST(HabitsTest, CountVisitsAndFade) {
  const Log log = VisitsOf({"aa b ab c"});
  const std::vector<float> facts = FactsOf(Habits::Of(log.history(0), kByVisit));
  ASSERT_EQ(facts.size(), 3 * kHabitFacts);
  EXPECT_FLOAT_EQ(facts[kLogCount], std::numbers::ln2_v<float>);
  EXPECT_EQ(facts[kShareOfSteps], 0.5);
  EXPECT_EQ(facts[kInLastStep], 0);
  EXPECT_EQ(facts[kFastCount], 0.5 + 0.125);
  EXPECT_FLOAT_EQ(facts[kLogSecondsSince], std::log(101.0F) / 8);
  EXPECT_EQ(facts[2 * kHabitFacts + kInLastStep], 1);
}

TEST(HabitsTest, ASummaryStandsForTheEventsThatItIsOf) {
  const Log log = VisitsOf({"aa b ab c da e"});
  const History whole = log.history(0);
  const Habits earlier = Habits::Of(whole.Slice(0, 5), kByVisit);
  History rest = whole.Slice(5, 4);
  rest.earlier = &earlier;
  EXPECT_EQ(FactsOf(Habits::Of(rest, kByVisit)), FactsOf(Habits::Of(whole, kByVisit)));
}

TEST(ItemPriorsTest, AHalfLifeFavoursWhatSellsNow) {
  const Log log = VisitsOf(std::vector<std::string>(3, "a a a b b y z"));
  const auto lead_of_old_item = [&](double half_life) {
    const std::vector<float> priors = PriorsOf(Split(log), half_life).ToVector<float>();
    EXPECT_EQ(priors[2 * kItemPriors + kPopularity], std::ranges::min(priors));  // it is held out
    return priors[kPopularity] - priors[kItemPriors + kPopularity];
  };
  EXPECT_GT(lead_of_old_item(0), 0);
  EXPECT_LT(lead_of_old_item(0.25), 0);
}

TEST(TrainedEventsTest, AreFoundInAnOlderANewerOrACutLog) {
  const Log log = VisitsOf({"a b c d e", "a b"});
  const TrainedEvents trained = TrainedEvents().With(log, {3, 0});
  EXPECT_EQ(trained.marks().front().item, 0);
  EXPECT_THAT(trained.CountsIn(log), ElementsAre(3, 0));
  EXPECT_THAT(trained.CountsIn(VisitsOf({"a b", "a"})), ElementsAre(2, 0));
  EXPECT_THAT(trained.CountsIn(VisitsOf({"ax by cz d e f"})), ElementsAre(6));
  EXPECT_THAT(trained.CountsIn(VisitsOf({"  c d e"})), ElementsAre(1));
  // Training on an older log forgets nothing.
  const Log older = VisitsOf({"a b", "a b"});
  EXPECT_THAT(trained.With(older, {1, 1}).CountsIn(log), ElementsAre(3, 1));

  const Log shorter = VisitsOf({"a b c d", "a b c"});
  const Split split = Split(shorter).Without(trained);
  EXPECT_THAT(split.HoldOut(HeldOut::kValidation).users, ElementsAre(1));
  EXPECT_EQ(split.HoldOut(HeldOut::kValidation).left_out, 1);
  EXPECT_THAT(split.HoldOut(HeldOut::kTest).users, ElementsAre(0, 1));
}

TEST(TrainedEventsTest, GoByItemsInALogWithoutTimes) {
  const auto untimed = [](std::string_view items) {
    LogBuilder builder;
    for (const char item : items) builder.Add("ann", std::string(1, item));
    return builder.Build();
  };
  const TrainedEvents trained = TrainedEvents().With(untimed("abcde"), {3});
  EXPECT_THAT(trained.CountsIn(untimed("axbycde")), ElementsAre(5));
  EXPECT_THAT(trained.CountsIn(untimed("bcdef")), ElementsAre(2));
  EXPECT_THAT(trained.CountsIn(untimed("ab")), ElementsAre(2));
}

}  // namespace
}  // namespace reel
