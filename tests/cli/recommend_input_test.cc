// How `recommend` reads logs and lists, and what it prints of their text.
#include <filesystem>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "reel/serve/model_file.h"
#include "reel/tests/cli/program.h"

namespace reel {
namespace {

using ::testing::Contains;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;
using Lists = std::map<std::string, std::vector<std::string>>;

class RecommendInputTest : public ProgramTest {
 protected:
  // Forty users have two sessions of four of twenty items, and dislike the last item of each.
  void Train(const std::string& keys) const {
    std::string log = "user_id,session_id,item_id,ts,event\n";
    for (int row = 0; row < 320; ++row)
      absl::StrAppend(&log, "u", row / 8, ",s", row / 4, ",", (row / 8 + row % 8) % 20, ",", row,
                      row % 4 == 3 ? ",dislike\n" : ",buy\n");
    Write("log.csv", log);
    Write("copy.csv", log);
    const Finished trained = Reel("train tiny.yaml " + keys);
    ASSERT_EQ(trained.status, 0) << trained.err;
  }

  Lists Recommend(const std::string& arguments) const {
    Lists lists;
    const std::string out = Reel("recommend run " + arguments).out;
    for (const auto line : absl::StrSplit(out, '\n', absl::SkipEmpty())) {
      const std::vector<std::string> row = absl::StrSplit(line, ',');
      if (row[0] != "user") lists[row[0]].push_back(row[2]);
    }
    return lists;
  }
};

TEST_F(RecommendInputTest, TheModelKeepsItsColumnsAndItsFilter) {
  Train(
      "data.columns.user=session_id data.filter.events=buy data.split.by=time "
      "data.split.frozen=false");
  const std::string own = Reel("recommend run --input log.csv").out;
  EXPECT_EQ(Recommend("--input log.csv").size(), 80);
  EXPECT_EQ(Reel("recommend run --input copy.csv").out, own);
  std::filesystem::copy(Path("run/model.safetensors"), Path("deployed"));
  EXPECT_EQ(Reel("recommend deployed --input - <copy.csv").out, own);
  EXPECT_NE(Reel("recommend run --input copy.csv data.filter.events=").out, own);

  const auto evaluated = [&](const std::string& log) {
    return nlohmann::json::parse(Reel("evaluate run --json --data " + log).out)["test"];
  };
  EXPECT_EQ(evaluated("copy.csv"),
            nlohmann::json::parse(Contents(Path("run/metrics.json")))["test"]);

  // The first release stored no rules in a model, but its run's config has the keys.
  StoredModel stored = Must(ReadModelFile(Path("deployed")));
  stored.rules.reset();
  ASSERT_EQ(Outcome(WriteModelFile(Path("run/model.safetensors"), stored)), "OK");
  EXPECT_EQ(Reel("recommend run --input copy.csv").out, own);
}

TEST_F(RecommendInputTest, DroppedRowsAreSeenAndEveryUserIsAnswered) {
  Train("data.filter.events=buy");
  Write("new.csv",
        "user_id,item_id,ts,event\nann,1,1,buy\nann,2,2,dislike\nbob,3,1,dislike\ncy,,1,buy\n");
  const Lists lists = Recommend("--input new.csv -k 99");
  ASSERT_EQ(lists.size(), 3);
  EXPECT_THAT(lists.at("ann"), AllOf(::testing::SizeIs(18), Not(Contains("2"))));
  EXPECT_THAT(lists.at("bob"), AllOf(::testing::SizeIs(19), Not(Contains("3"))));
  EXPECT_THAT(Reel("recommend run --input new.csv").err,
              HasSubstr("popular items to 2 of 3 users, whose rows were all skipped"));
  Write("dislikes.csv", "user_id,item_id,ts,event\nbob,3,1,dislike\n");
  EXPECT_EQ(Recommend("--input dislikes.csv -k 99").at("bob"), lists.at("bob"));

  // Of twenty items, five were bought and one disliked before the target.
  const auto metrics = nlohmann::json::parse(Reel("evaluate run --json evaluation.cutoffs=14").out);
  EXPECT_EQ(metrics["test"]["hr@14"], 1);
  EXPECT_EQ(metrics["popularity"]["hr@14"], 1);
}

TEST_F(RecommendInputTest, EachUserMayHaveListsOfTheirOwn) {
  Train("");
  Write("three.csv", "user,item\nann,1\nbob,1\ncy,1\n");
  Write("pairs.csv", "user,item\nann,5\nann,6\nbob,7.0\nbob,8\n");
  EXPECT_THAT(
      Recommend("--input three.csv --allow-file pairs.csv --deny 8"),
      ElementsAre(Pair("ann", UnorderedElementsAre("5", "6")), Pair("bob", ElementsAre("7"))));
  EXPECT_THAT(Reel("recommend run --input three.csv --allow-file pairs.csv").err,
              HasSubstr("gave nothing to 1 of 3 users"));
  EXPECT_THAT(Recommend("--input three.csv --deny-file pairs.csv --allow 5,7 -k 1"),
              ElementsAre(Pair("ann", ElementsAre("7")), Pair("bob", ElementsAre("5")),
                          Pair("cy", ::testing::SizeIs(1))));
  EXPECT_THAT(Recommend("--history 1 --deny-file pairs.csv --allow 5,7,9").at(""),
              ElementsAre("9"));
  EXPECT_THAT(Reel("recommend run --history 1 --allow-file pairs.csv").err,
              HasSubstr("several users"));
}

TEST_F(RecommendInputTest, EitherSpellingOfANumberIsTheSameId) {
  Train("");
  Write("floats.csv", "user,item\n17.0,1.0\n");
  Write("titles.csv", "id,title\n5.0,Tea\n");
  EXPECT_THAT(
      Reel("recommend run --input floats.csv --allow 1,4,5 --deny 4.0 --titles titles.csv").out,
      ::testing::MatchesRegex("user,rank,item,score,title\n17\\.0,1,5,[-0-9.e]+,Tea\n"));
}

TEST_F(RecommendInputTest, IdsStayTextUnlessAProgramAsksForThemRaw) {
  const std::vector<std::string> ids = {"=1+1", "+ffn", "@x", "-1+1", "-123", "\x1b[2J", "\u009bm"};
  std::string log = "user,item,\x1b]0;name\n";
  for (size_t row = 0; row < 70; ++row)
    absl::StrAppend(&log, "=u", row / 5, ",", ids[row % ids.size()], ",x\n");
  Write("log.csv", log);
  ASSERT_EQ(Reel("train tiny.yaml data.exclude_seen=false").status, 0);
  EXPECT_THAT(
      Recommend("--input log.csv").at("'=u0"),
      UnorderedElementsAre("'=1+1", "'+ffn", "'@x", "'-1+1", "-123", "\\u001b[2J", "\\u009bm"));
  EXPECT_THAT(Recommend("--input log.csv --raw-ids").at("=u0"),
              ::testing::UnorderedElementsAreArray(ids));
  EXPECT_THAT(Reel("inspect log.csv --events").out, HasSubstr("\n'=u0,'=1+1,\n"));
  EXPECT_THAT(Reel("inspect log.csv --events --raw-ids").out, HasSubstr("\n=u0,=1+1,\n"));
  for (const char* arguments : {"inspect log.csv", "inspect log.csv --json", "inspect \x1b.csv",
                                "recommend run --history \x1b"}) {
    const Finished finished = Reel(arguments);
    EXPECT_THAT(finished.out + finished.err, Not(HasSubstr("\x1b"))) << arguments;
  }
  Write("shown.csv", Reel("recommend run --history -123 --allow =1+1,@x").out);
  EXPECT_THAT(Recommend("--history -123 --allow-file shown.csv").at(""),
              UnorderedElementsAre("'=1+1", "'@x"));
}

TEST_F(RecommendInputTest, TheEncodingIsThatOfTitlesAndListsToo) {
  Write("log.csv", "user,item\nu,caf\xe9\nu,b\nu,c\nu,d\nv,b\nv,caf\xe9\n");
  Write("titles.csv", "item,title\nb,Th\xe9\n");
  Write("deny.txt", "caf\xe9\n");
  ASSERT_EQ(Reel("train tiny.yaml --titles titles.csv data.encoding=Latin-1").status, 0);
  EXPECT_THAT(Contents(Path("run/report.html")), HasSubstr("Thé"));
  EXPECT_THAT(Reel("recommend run --history c --deny-file deny.txt --titles titles.csv "
                   "data.encoding=Latin-1")
                  .out,
              AllOf(HasSubstr("Thé"), Not(HasSubstr("caf"))));
  ExpectRefused("recommend run --history c --deny-file deny.txt",
                "deny.txt:1: this is not UTF-8 text; set data.encoding");
}

}  // namespace
}  // namespace reel
