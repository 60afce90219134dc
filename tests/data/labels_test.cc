#include "reel/data/labels.h"

#include "reel/data/read/log_builder.h"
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

}  // namespace
}  // namespace reel
