// What each key of a run's config is declared to affect.
#include "reel/tests/support.h"
#include "reel/train/same_run.h"

namespace reel {
namespace {

std::vector<std::string> KeysThat(Affects kind) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : internal::ValuesThat({&kind, 1}, {})) keys.push_back(key);
  return keys;
}

TEST(ConfigEffectsTest, AResumedRunMayChangeOnlyTheseBesideHowItsLogIsRead) {
  EXPECT_THAT(KeysThat(Affects::kCourse),
              ElementsAre("train.eval_every", "train.init_from", "train.patience", "train.refit"));
  EXPECT_THAT(KeysThat(Affects::kRounding), ElementsAre("precision", "train.recompute"));
  EXPECT_THAT(KeysThat(Affects::kSpeed), ElementsAre("train.checkpoint_every", "train.graph"));
  EXPECT_THAT(KeysThat(Affects::kPlace),
              ElementsAre("data.cache", "data.path", "device", "items.path", "items.vectors",
                          "threads", "users.path", "users.vectors"));
  EXPECT_THAT(KeysThat(Affects::kOutput), Each(::testing::ContainsRegex("^(output|titles)")));
  EXPECT_THAT(
      KeysThat(Affects::kEvents),
      Each(AllOf(::testing::ContainsRegex("^(data|items|users)\\."), Not(HasSubstr("split")))));
}

TEST(ConfigEffectsTest, ANewSectionDecidesTrainingUnlessItSaysOtherwise) {
  RunConfig config;
  ConfigSchema schema(config);
  bool flag = false;
  schema.keys().Section("extra").Add("labels", flag, "");
  schema.keys().Affecting(Affects::kOutput).Section("plots").Add("wide", flag, "");
  EXPECT_TRUE(schema.KeyAffects("extra.labels", internal::kDecideTraining));
  EXPECT_FALSE(schema.KeyAffects("plots.wide", internal::kDecideResults));
}

}  // namespace
}  // namespace reel
