#include "reel/data/labels.h"

#include "reel/data/read/log_builder.h"
#include "reel/data/read/pairs_file.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// A digit for each event, or the error.
std::string WhichHave(const std::string& condition) {
  LogBuilder builder({{"event", FeatureKind::kCategory},
                      {"play time", FeatureKind::kNumber},
                      {"tags", FeatureKind::kTags}});
  builder.Add("u", "a", std::nullopt,
              {{"event", "Add to cart"}, {"play time", "-2"}, {"tags", "x|y"}});
  builder.Add("u", "b", std::nullopt, {{"event", "1.0"}, {"play time", "0.1"}, {"tags", "y"}});
  builder.Add("u", "c", std::nullopt, {{"event", "this or that"}, {"play time", "4"}});
  builder.Add("u", "d", std::nullopt, {{"event", ""}, {"play time", "N/A"}});
  const Log log = builder.Build();
  const absl::StatusOr<Labels> labels = Labels::Of(log, {{"it", condition}});
  if (!labels.ok()) return Outcome(labels);
  std::string digits;
  for (int64_t event = 0; event < log.events(); ++event)
    digits += labels->Has(log.history(0), event, 0) ? '1' : '0';
  return digits;
}

TEST(LabelConditionsTest, EachOperatorTakesItsEvents) {
  for (const auto& [condition, expected] :
       std::map<std::string, std::string>{{"play time >= 0.1", "0110"},
                                          {"play time>0.1", "0010"},
                                          {"play time <= 0.1", "1100"},
                                          {"play time < -1", "1000"},
                                          {"play time == 4.0", "0010"},
                                          {"play time != 4", "1101"},
                                          {"event == add to cart", "1000"},
                                          {"event == 1", "0100"},
                                          {"event == 'this or that'", "0010"},
                                          {"event == ''", "0001"},
                                          {R"("event" != "")", "1110"},
                                          {"tags == y", "1100"},
                                          {"event == 1 or tags == x and play time < 0", "1100"},
                                          {"event == 1 or tags == x and play time > 0", "0100"}})
    EXPECT_EQ(WhichHave(condition), expected) << condition;
}

TEST(LabelConditionsTest, AFaultNamesItsLabel) {
  for (const char* condition :
       {"", "event", "event = 1", "event == ", "event == 'a", "1 < play time < 3", "event == 1 or",
        "event == a | b", "(event == 1)", "event == 1 && tags == x", "event == cart or purchase"})
    EXPECT_THAT(WhichHave(condition),
                AllOf(HasSubstr("rank.labels.it is"), HasSubstr("no condition")))
        << condition;
  EXPECT_EQ(WhichHave("play time > long"), "rank.labels.it: \"long\" is not a number");
  EXPECT_THAT(WhichHave("event > 1"),
              HasSubstr("rank.labels.it: > cannot test \"event\" as a category"));
}

TEST(LabelConditionsTest, TheirColumnsBecomeFeaturesUnlessTheyAreAlready) {
  const LogSource source = Must(
      WithLabelColumns({.features = {{"tags", FeatureKind::kTags}}},
                       {{"a", "stars >= 4 or tags == x"}, {"b", "stars == 5 and event == buy"}}));
  EXPECT_EQ(source.features, (FeatureKinds{{"event", FeatureKind::kCategory},
                                           {"stars", FeatureKind::kNumber},
                                           {"tags", FeatureKind::kTags}}));
}

// As "user:item ...", or the error.
std::string PairsIn(const std::string& text, PairSource source = {}) {
  const ScratchDirectory directory;
  source.path = directory.Write("pairs.csv", text);
  const auto pairs =
      ReadPairs(source, {Vocabulary({"1", "2"}), "kunde"}, {Vocabulary({"1", "7", "jam"}), "ware"});
  if (!pairs.ok()) return directory.Relative(Outcome(pairs));
  std::string all;
  for (const auto& [user, item] : *pairs) all.append(user).append(":").append(item).append(" ");
  return all;
}

TEST(PairsFileTest, EveryFormGivesTheSameRowsInOrder) {
  constexpr const char* kJson = R"({"user": 2, "item": 7}
{"item": "new", "user": 1}
{"user": 2, "item": 7})";
  for (const char* text : {"2,7\n1,new\n2,7\n", "user,item\n2,7.0\n1,new\n2.0,7\n",
                           "item_id;user_id\r\n7;2\r\nnew;1\r\n7;2\r\n",
                           "user,candidate\n2,7\n1,new\n2,7", "ware\tkunde\n7\t2\nnew\t1\n7\t2\n",
                           "user,rank,item,score\n2,1,7,0.5\n1,1,new,0.5\n2,2,7,0.1\n", kJson})
    EXPECT_EQ(PairsIn(text), "2:7 1:new 2:7 ") << text;
  EXPECT_EQ(PairsIn("7,2\n", {.user_column = "2"}), "2:7 ");
  EXPECT_EQ(PairsIn("user,item\n,7\n1,\n"), ":7 1: ");
  EXPECT_EQ(PairsIn("user,item\n"), "");
}

TEST(PairsFileTest, AFaultNamesItsPlace) {
  EXPECT_EQ(PairsIn("item\n7\njam\n"), "pairs.csv: it needs a user and an item in each row");
  EXPECT_THAT(PairsIn("user,item\n1,7\n2,7\n2,7,jam\n"), HasSubstr("pairs.csv:4: "));
}

}  // namespace
}  // namespace reel
