#include "reel/data/split.h"

#include "reel/data/read/split_config.h"
#include "reel/data/statistics.h"
#include "reel/tests/data/logs.h"

namespace reel {
namespace {

TEST(SplitTest, HoldsOutTheLastTwoEventsOfUsersWithThree) {
  const Log log = LogOf({"abcd", "ba", "aae"});
  const Split split(log);
  const HeldOutEvents validation = split.HoldOut(HeldOut::kValidation);
  const HeldOutEvents test = split.HoldOut(HeldOut::kTest);
  EXPECT_THAT(validation.targets, ElementsAre(ElementsAre(2), ElementsAre(0)));
  EXPECT_THAT(validation.histories[0].items, ElementsAre(0, 1));
  EXPECT_THAT(test.targets, ElementsAre(ElementsAre(3), ElementsAre(4)));
  EXPECT_THAT(test.users, ElementsAre(0, 2));
  EXPECT_THAT(test.histories[0].times, ElementsAre(10, 20, 30));
  EXPECT_EQ(validation.histories[0].request_time, 30);
  EXPECT_EQ(test.histories[0].request_time, 40);
  EXPECT_THAT(split.Since(30).HoldOut(HeldOut::kValidation).users, ElementsAre(0));
  EXPECT_THAT(split.TrainingCounts(), ElementsAre(3, 2, 0, 0, 0));
  EXPECT_EQ(split.TrainingRepeatRate(), 0);
  EXPECT_EQ(Split(LogOf({"abaaxy"})).TrainingRepeatRate(), 0.5);
}

TEST(SplitTest, AHorizonHoldsOutThatManyEventsTwice) {
  const Log log = LogOf({"abcdef", "abcd"});
  const Split split = Must(SplitLog(log, {.horizon = 2}));
  const HeldOutEvents validation = split.HoldOut(HeldOut::kValidation);
  const HeldOutEvents test = split.HoldOut(HeldOut::kTest);
  EXPECT_THAT(split.Training(0).items, ElementsAre(0, 1));
  EXPECT_EQ(split.Training(1).size(), 4);
  EXPECT_THAT(validation.targets, ElementsAre(ElementsAre(2, 3)));
  EXPECT_THAT(test.targets, ElementsAre(ElementsAre(4, 5)));
  EXPECT_THAT(test.histories[0].items, ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(Outcome(Split(log, {.horizon = 3}).CheckHasTargets()),
              HasSubstr("no user has the 7"));

  // A period gives what it has.
  const Split by_time(log, {Periods{10, 40}, 2});
  EXPECT_THAT(by_time.HoldOut(HeldOut::kValidation).targets, Each(ElementsAre(1, 2)));
  EXPECT_THAT(by_time.HoldOut(HeldOut::kTest).targets,
              ElementsAre(ElementsAre(4, 5), ElementsAre(3)));
}

TEST(SplitTest, ByTimeTrainsOnThePastAndScoresEachPeriodsLastEvent) {
  LogBuilder builder;
  for (const auto& [user, item, time] :
       std::vector<std::tuple<const char*, const char*, int64_t>>{{"0", "a", 1},
                                                                  {"0", "b", 9},
                                                                  {"0", "c", 10},
                                                                  {"0", "d", 19},
                                                                  {"0", "e", 20},
                                                                  {"0", "f", 25},
                                                                  {"1", "a", 5},
                                                                  {"2", "b", 15},
                                                                  {"2", "c", 30},
                                                                  {"3", "a", 30}}) {
    builder.Add(user, item, {time});
  }
  const Log log = builder.Build();
  const Split split(log, {Periods{10, 20}});
  EXPECT_THAT(split.TrainingCounts(), ElementsAre(2, 1, 0, 0, 0, 0));
  EXPECT_THAT(split.HoldOut(HeldOut::kValidation).targets, ElementsAre(ElementsAre(3)));
  const HeldOutEvents test = split.HoldOut(HeldOut::kTest);
  EXPECT_THAT(test.users, ElementsAre(0, 2));
  EXPECT_THAT(test.targets, ElementsAre(ElementsAre(5), ElementsAre(2)));
  EXPECT_EQ(test.histories[0].size(), 5);
  EXPECT_THAT(Outcome(Split(log, {Periods{10, 99}}).CheckHasTargets()),
              HasSubstr("in the test period"));

  const Split frozen(log, {.periods = Periods{10, 20}, .frozen = true});
  EXPECT_THAT(frozen.HoldOut(HeldOut::kValidation).targets, ElementsAre(ElementsAre(2, 3)));
  const HeldOutEvents all = frozen.HoldOut(HeldOut::kTest);
  EXPECT_THAT(all.targets, ElementsAre(ElementsAre(4, 5), ElementsAre(2)));
  EXPECT_THAT(all.histories[0].times, ElementsAre(1, 9, 10, 19));
}

TEST(SplitTest, PeriodsFollowSharesOrDates) {
  const Log log = LogOf({"abcdefghij"});
  const auto starts = [&](const SplitConfig& config) {
    const Periods periods = Must(SplitLog(log, config)).rules().periods.value_or(Periods());
    return std::pair(periods.validation_from, periods.test_from);
  };
  EXPECT_THAT(starts({true, 0.3, 0.2}), ::testing::Pair(60, 90));
  EXPECT_THAT(starts({.by_time = true, .test_from = "1970-01-01 00:01"}), ::testing::Pair(50, 60));
  EXPECT_THAT(Outcome(SplitLog(log, {.by_time = true, .test_from = "5"})),
              HasSubstr("no validation period"));
  EXPECT_THAT(Outcome(SplitLog(log, {.by_time = true, .test_from = "May"})),
              HasSubstr("data.split.test_from: "));
  LogBuilder untimed;
  untimed.Add("u", "a");
  EXPECT_THAT(Outcome(SplitLog(untimed.Build(), {true})), HasSubstr("the log has no times"));
}

TEST(SplitTest, PeriodsStartWhereASortOfAllTimesSays) {
  Random random(1);
  for (const int64_t spread : {int64_t{50}, int64_t{1} << 20, int64_t{1} << 62}) {
    LogBuilder builder;
    std::vector<int64_t> times(1000);
    for (int64_t& time : times) {
      time = random.Below(spread) - random.Below(spread);
      builder.Add(std::to_string(random.Below(30)), "a", {time});
    }
    std::ranges::sort(times);
    const Log log = builder.Build();
    const Split split = Must(SplitLog(log, {true, 0.25, 0.1}));
    const Periods periods = split.rules().periods.value_or(Periods());
    EXPECT_EQ(periods.test_from, times[900]);
    EXPECT_EQ(periods.validation_from, std::ranges::lower_bound(times, times[900])[-250]);
    EXPECT_EQ(split.CountTargets(HeldOut::kTest), split.HoldOut(HeldOut::kTest).targets.size());
    const SplitConfig too_few = {true, 0.5, 0.1, "", "1970-01-01"};
    EXPECT_EQ(
        Must(SplitLog(log, too_few)).rules().periods.value_or(Periods()).validation_from,
        times[std::max<int64_t>(std::ranges::lower_bound(times, 0) - times.begin() - 500, 0)]);
  }
}

TEST(StatisticsTest, CountsLengthsAndRepeats) {
  const LogStatistics statistics = StatisticsOf(LogOf({"aaba", "a", "bc", "abcdefghi"}));
  EXPECT_THAT((std::array{statistics.shortest, statistics.median, statistics.percentile_90,
                          statistics.longest}),
              ElementsAre(1, 2, 9, 9));
  EXPECT_EQ(statistics.mean, 4);
  EXPECT_EQ(statistics.rare_items, 7);
  EXPECT_EQ(statistics.repeats, 2);
  EXPECT_EQ(statistics.consecutive_repeats, 1);
}

}  // namespace
}  // namespace reel
