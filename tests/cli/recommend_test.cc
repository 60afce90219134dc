#include <set>

#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "reel/tests/cli/program.h"

namespace reel {
namespace {

using Rows = std::vector<std::vector<std::string>>;

// Of CSV without quotes, after its header.
Rows RowsOf(const std::string& csv) {
  Rows rows;
  for (const auto line : absl::StrSplit(csv, '\n', absl::SkipEmpty()))
    rows.push_back(absl::StrSplit(line, ','));
  return {rows.begin() + (rows.empty() ? 0 : 1), rows.end()};
}

class RecommendTest : public ProgramTest {
 protected:
  void SetUp() override { ASSERT_EQ(Reel("train tiny.yaml").status, 0); }

  std::set<std::string> Items(const std::string& arguments) const {
    std::set<std::string> items;
    for (const auto& row : RowsOf(Reel("recommend run " + arguments).out)) items.insert(row[2]);
    return items;
  }
};

TEST_F(RecommendTest, PrintsCsv) {
  const Finished single = Reel("recommend run --history item1,nothing,item2 -k 2");
  EXPECT_THAT(single.out,
              ::testing::MatchesRegex(
                  "user,rank,item,score\n,1,item[0-9]+,[-0-9.e]+\n,2,item[0-9]+,[-0-9.e]+\n"));
  EXPECT_THAT(single.err, AllOf(HasSubstr("skipped \"nothing\""), HasSubstr("without --times")));
  EXPECT_EQ(Reel("recommend run --history item1,item2 --times 1700000000,1700000060").err, "");
  EXPECT_EQ(Reel("recommend run/model.safetensors --history item1,item2 -k 2").out, single.out);
  EXPECT_THAT(Reel("recommend run --history ''").err,
              HasSubstr("the history is empty, so these are the most popular"));
  EXPECT_EQ(Items("--history item1 -k 2000000000").size(), 39);

  Write("users.csv", "who;item\n\"a,\"\"b\"\"\";item1\n=007;nothing\n");
  const Finished each = Reel("recommend run --input users.csv -k 1 data.columns.user=who");
  EXPECT_THAT(each.out, AllOf(HasSubstr("\n\"a,\"\"b\"\"\",1,item"), HasSubstr("\n'=007,1,item")));
  EXPECT_THAT(each.err, HasSubstr("most popular items to 1 of 2 users"));
}

TEST_F(RecommendTest, KeepsToAllowAndDenyLists) {
  Write("stock.txt", "item1\nitem2\nitem3\nitem4\ngone\n");
  EXPECT_THAT(Items("--history item1 --allow-file stock.txt --allow item5 --deny item2,item9"),
              ElementsAre("item3", "item4", "item5"));
  EXPECT_THAT(Items("--input log.csv --allow item7,item8"), ElementsAre("item7", "item8"));
  EXPECT_EQ(Items("--history '' -k 99 --deny-file stock.txt").size(), 36);
  EXPECT_THAT(Reel("recommend run --history item1 --deny-file stock.txt").err,
              HasSubstr("\"gone\""));
  ExpectRefused("recommend run --history item1 --deny stock.txt", "use --deny-file");
}

TEST_F(RecommendTest, TitlesCannotStartAFormula) {
  Write("items.tsv",
        "item\ttitle\nitem2\t=1+1\nitem3\t\" @x, \"\"y\"\"\"\nitem4\t-1\nitem5\t+1\nitem6\tA-1\n");
  EXPECT_THAT(Reel("recommend run --history item1 -k 99 --titles items.tsv").out,
              AllOf(StartsWith("user,rank,item,score,title\n"), HasSubstr(",'=1+1\n"),
                    HasSubstr(",\"' @x, \"\"y\"\"\"\n"), HasSubstr(",-1\n"), HasSubstr(",'+1\n"),
                    HasSubstr(",A-1\n"), HasSubstr(",\n")));
}

TEST_F(RecommendTest, ReadsALogThatLacksTheModelsColumnsAfresh) {
  Write("odd.csv", "who,what,when" +
                       Contents(Path("log.csv")).substr(std::string("user,item,timestamp").size()));
  ASSERT_EQ(Reel("train tiny.yaml --overwrite --data odd.csv data.columns.user=who "
                 "data.columns.item=what data.columns.time=when")
                .status,
            0);
  EXPECT_EQ(RowsOf(Reel("recommend run --input odd.csv").out).size(), 500);
  EXPECT_EQ(Reel("recommend run --input odd.csv").out,
            Reel("recommend run --input - <log.csv").out);
}

class HitRateTest : public ProgramTest, public ::testing::WithParamInterface<Device> {};
INSTANTIATE_TEST_SUITE_P(, HitRateTest, ::testing::Values(Device::Cpu(), Device::Cuda()),
                         OnEachDevice::NameOf);

TEST_P(HitRateTest, RecommendGivesThatOfEvaluate) {
  REEL_SKIP_WITHOUT(GetParam());
  const std::string device = " device=" + GetParam().ToString();
  Write("log.csv", Reel("generate users=400 items=100 min_len=3 max_len=30").out);
  ASSERT_EQ(Reel("train tiny.yaml train.refit=false" + device).status, 0);
  const Rows events = RowsOf(Reel("inspect log.csv --events").out);
  std::string earlier = "user,item,timestamp\n";
  std::map<std::string, std::string> targets;
  for (size_t i = 0; i < events.size(); ++i) {
    targets[events[i][0]] = events[i][1];
    if (i + 1 < events.size() && events[i + 1][0] == events[i][0])
      earlier += events[i][0] + "," + events[i][1] + "," + events[i][2] + "\n";
  }
  Write("earlier.csv", earlier);
  const auto hits =
      std::ranges::count_if(RowsOf(Reel("recommend run --input earlier.csv" + device).out),
                            [&](const auto& row) { return targets[row[0]] == row[2]; });
  EXPECT_GT(hits, 0);
  EXPECT_EQ(nlohmann::json::parse(Reel("evaluate run --json").out)["test"]["hr@10"],
            static_cast<double>(hits) / 400);
}

}  // namespace
}  // namespace reel
