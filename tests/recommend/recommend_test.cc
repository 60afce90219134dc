// The program's tests cover the rules themselves, through `reel recommend`.
#include "reel/recommend/recommend.h"

#include <map>

#include "reel/serve/model.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

class RecommendTest : public ::testing::Test {
 protected:
  std::map<std::string, std::string> firsts_;
  std::vector<std::string> warnings_;
  bool goes_on_ = true;
  RecommendOptions options_ = {
      .run = SourcePath("tests/stored/1"),
      .overrides = {"device=cpu"},
      .on_warning = [this](const std::string& warning) { warnings_.push_back(warning); },
      .on_answer =
          [this](std::string_view user, const Recommendation& answer, const Scores& /*scores*/) {
            firsts_[std::string(user)] = answer.items.front().id;
            return goes_on_;
          }};
  ScratchDirectory directory_;
  std::string log_ = directory_.Write(
      "log.csv",
      "user,item,timestamp\nann,item1,1700000000\nann,item2,1700090000\nbob,gone,1700000000\n");
};

TEST_F(RecommendTest, AnswersEveryUserOfALogAsTheModelDoes) {
  ASSERT_EQ(Outcome(RecommendForLog({log_}, options_)), "OK");
  const Model model = Must(Model::Load(options_.run));
  EXPECT_EQ(firsts_["ann"],
            model.Answer({{"item1", "item2"}, {1'700'000'000, 1'700'090'000}}, 1).items[0].id);
  EXPECT_EQ(firsts_["bob"], model.Recommend({}, 1).items[0].id);
  EXPECT_THAT(warnings_.back(), HasSubstr("most popular items to 1 of 2 users"));
}

TEST_F(RecommendTest, StopsWhenItIsTold) {
  goes_on_ = false;
  ASSERT_EQ(Outcome(RecommendForLog({log_}, options_)), "OK");
  EXPECT_EQ(firsts_.size(), 1);
}

TEST_F(RecommendTest, AnswersAHistoryAmongTheAllowedItems) {
  options_.allow.lists = {"item3,item8"};
  options_.deny.lists = {"item3"};
  ASSERT_EQ(Outcome(RecommendForHistory({{"item1"}}, options_)), "OK");
  EXPECT_EQ(firsts_[""], "item8");
}

}  // namespace
}  // namespace reel
