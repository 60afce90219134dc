// The features of events, and the types that are targets.
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "reel/data/batcher.h"
#include "reel/data/read/split_config.h"
#include "reel/tests/data/logs.h"

namespace reel {
namespace {

using ::testing::FloatNear;

FeatureKinds OfEvents() {
  return {{"event", FeatureKind::kCategory}, {"rating", FeatureKind::kNumber}};
}

// Of each event in turn.
std::vector<std::vector<Term>> DetailsOf(const Log& log) {
  std::vector<std::vector<Term>> all;
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History history = log.history(user);
    for (int64_t event = 0; event < history.size(); ++event)
      all.emplace_back(history.TermsOf(event).begin(), history.TermsOf(event).end());
  }
  return all;
}

// A capital letter is a purchase of the item, and a small one a view. A dot starts a new second.
Log Shopping(const std::vector<std::string>& histories, bool visits = false) {
  LogBuilder builder(OfEvents());
  for (size_t user = 0; user < histories.size(); ++user) {
    for (int64_t time = 0; const char letter : histories[user]) {
      time += !visits || letter == '.' ? 1 : 0;
      if (letter == '.') continue;
      builder.Add(absl::StrCat(user), std::string(1, absl::ascii_tolower(letter)), Timestamp{time},
                  {{"event", absl::ascii_isupper(letter) ? "buy" : "view"}});
    }
  }
  return builder.Build();
}

// As in "2:bc", for a history of two events and then those targets.
std::vector<std::string> TargetsOf(const Split& split, HeldOut part) {
  const HeldOutEvents events = split.HoldOut(part);
  std::vector<std::string> shown;
  for (size_t user = 0; user < events.users.size(); ++user) {
    std::string& text = shown.emplace_back(absl::StrCat(events.histories[user].size(), ":"));
    for (const int32_t item : events.targets[user]) text += split.log().items()[item];
  }
  return shown;
}

TEST(DetailsTest, TheyStayWithTheirEventsThroughSortingFiltersAndTheCache) {
  LogBuilder builder(OfEvents());
  builder.Add("u", "a", Timestamp{1}, {{"event", "view"}});
  builder.Add("u", "b", Timestamp{2}, {{"event", "buy"}, {"rating", "4.5"}});
  builder.Add("v", "a", Timestamp{2}, {{"event", "Buy"}, {"rating", "1"}});
  builder.Add("v", "c", Timestamp{5});
  const std::vector<std::vector<Term>> expected = DetailsOf(builder.Build());
  ASSERT_EQ(expected[1].size(), 2);

  const ScratchDirectory directory;
  const std::string header = "user,item,time,action,stars\n";
  const LogSource source = {
      .paths = {directory.Write(
                    "new.csv",
                    header +
                        "v,c,5,,\nv,b,4,refund,2\nu,b,3,view,3\nu,b,2,buy,\"4,5\"\nv,a,2,buy,1\n"),
                directory.Write("old.csv", header + "u,a,1,view,NA\n,a,1,view,1\n")},
      .filter = {.thinning = {.collapse_repeats = true}},
      .cache = directory.Path("cache"),
      .features = OfEvents()};
  for (int reading = 0; reading < 2; ++reading) {
    const Log log = Must(ReadLog(source));
    EXPECT_EQ(DetailsOf(log), expected);
    EXPECT_EQ(log.arrays().features->kinds, OfEvents());
  }
}

TEST(DetailsTest, AFaultNamesItsLineOrItsColumn) {
  EXPECT_THAT(Read("user,item,event,rating\nu,a,buy,5\nu,b,buy,good\n", {.features = OfEvents()}),
              HasSubstr("log:3: \"rating\" is \"good\", which is not a number"));
  EXPECT_THAT(Read("user,item,event\nu,a,buy\n", {.features = OfEvents()}),
              HasSubstr("data.features has \"rating\", which must be one column of"));
  EXPECT_THAT(Read("user,item\nu,a\n", {.targets = {{"buy", 1}}}),
              HasSubstr("found no event column"));
  EXPECT_THAT(Read("u a b c\nv a\n", {.features = OfEvents()}),
              HasSubstr("sequences have no columns"));
  EXPECT_THAT(
      ReadingOf("user,item,event\nu,a,buy\n", {.targets = {{"buy", 1}, {"crat", 1}}}).warnings,
      ElementsAre(HasSubstr("no event has the type \"crat\" of data.targets")));
  EXPECT_THAT([] { LogBuilder(OfEvents()).Add("u", "a", std::nullopt, {{"rating", "x"}}); },
              Fails("\"rating\" is \"x\", which is not a number"));
}

TEST(DetailsTest, SortingAVisitTakesThemAlong) {
  EXPECT_EQ(DetailsOf(Shopping({"cAbaC"}, true).WithSortedVisits()),
            DetailsOf(Shopping({"aACcb"}, true).WithSortedVisits()));
}

TEST(TargetTypesTest, OnlyTheyAreHeldOut) {
  const TargetTypes buys = {{"buy", 1}};
  const Log log = Shopping({"aAbBcdCe", "abCd", "AbC", "abc"});
  const Split split = Must(SplitLog(log, {}, {}, buys));
  EXPECT_THAT(TargetsOf(split, HeldOut::kTest), ElementsAre("6:c"));
  EXPECT_THAT(TargetsOf(split, HeldOut::kValidation), ElementsAre("3:b"));
  EXPECT_THAT(split.TrainingLengths(), ElementsAre(3, 4, 3, 3));

  const Log visits = Shopping({"a.bA.c.dBC.e"}, true);
  EXPECT_THAT(TargetsOf(Must(SplitLog(visits, {}, {.visits = true}, buys)), HeldOut::kTest),
              ElementsAre("4:bc"));

  SplitRules by_time = {.periods = Periods{2, 4}, .frozen = true, .targets = buys};
  EXPECT_THAT(TargetsOf(Split(log, by_time), HeldOut::kTest), ElementsAre("3:bc"));
  by_time.frozen = false;
  EXPECT_THAT(TargetsOf(Split(log, by_time), HeldOut::kValidation),
              ElementsAre("1:a", "2:c", "2:c"));
  EXPECT_THAT(Outcome(SplitLog(LogOf({"abc"}), {}, {}, buys)), HasSubstr("the log has none"));
}

TEST(TargetTypesTest, ARowWeighsWhatItsTargetDoes) {
  const Log log = Shopping({"abCdE"});
  const auto pack = [&](const TargetTypes& types, bool repeats) {
    const Split split = Split(log, {.targets = types}).Whole();
    return Batcher(split, {.max_len = 4, .batch_tokens = 4, .window = 2, .repeats = repeats})
        .Pack(std::array{Crop{.length = 4}});
  };
  const Batch purchases = pack({{"buy", 1}}, false);
  EXPECT_THAT(purchases.row_weights.ToVector<float>(), ElementsAre(0, 0.5, 0, 0.5));
  EXPECT_THAT(purchases.future.values().Rows(0, 4).ToVector<int32_t>(), ElementsAre(-1, 2, -1, 4));
  EXPECT_THAT(pack({{"buy", 3}, {"view", 1}}, false).row_weights.ToVector<float>(),
              ElementsAre(0.125, 0.375, 0.125, 0.375));

  const RowItems lists = pack({{"buy", 1}}, true).lists;
  EXPECT_THAT(lists.one_next.ToVector<int32_t>(), ElementsAre(-1, 2, -1, 4));
  std::map<int32_t, float> weights;
  for (size_t entry = 0; const int32_t item : lists.ids.values().ToVector<int32_t>())
    weights[item] += lists.order.ToVector<float>()[entry++];
  EXPECT_THAT(weights[2], FloatNear(0.5, 1e-6));
  EXPECT_THAT(weights[4], FloatNear(0.5, 1e-6));
  EXPECT_EQ(weights[1] + weights[3], 0);
}

}  // namespace
}  // namespace reel
