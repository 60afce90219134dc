// rank.labels, `score` and --rank-by.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "reel/tests/cli/program.h"
#include "reel/tests/clicks.h"

namespace reel {
namespace {

class ScoreTest : public ProgramTest {
 protected:
  using Rows = std::vector<std::vector<std::string>>;

  ScoreTest() {
    std::string log = "user,item,event,stars\n";
    for (int user = 0; user < 60; ++user) {
      for (int event = 0; event < 8; ++event) {
        const int item = (user + 5 * event) % Clicks::kItems;
        const Cells cells = Clicks::CellsOf(user, item);
        absl::StrAppend(&log, "u", user, ",", Clicks::Id(item), ",", cells.at("event"), ",",
                        cells.at("stars"), "\n");
      }
    }
    Write("shop.csv", log);
    Write("pairs.csv", "user,item\nu2,item3\nu0,item0\nu2,=gone\nstranger,item4\nu2,item3\n");
  }

  Rows Csv(const std::string& arguments) const {
    const Finished finished = Reel(arguments);
    EXPECT_EQ(finished.status, 0) << finished.err;
    Rows rows;
    for (const auto line : absl::StrSplit(finished.out, '\n', absl::SkipEmpty()))
      rows.push_back(absl::StrSplit(line, ','));
    return rows;
  }

  static constexpr const char* kLabels =
      "tiny.yaml --data shop.csv 'rank.labels.liked=stars >= 4' rank.labels.bought=event==buy ";
  const std::string train_ = std::string("train ") + kLabels;
};

TEST_F(ScoreTest, ARunJudgesEachLabelBesideItsBaseline) {
  const Finished trained = Reel(train_);
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_THAT(trained.out,
              AllOf(HasSubstr("liked (stars >= 4) holds for"), HasSubstr("item and user means"),
                    HasSubstr("observed"), Not(HasSubstr("nan"))));
  EXPECT_THAT(Contents(Path("run/report.html")),
              AllOf(HasSubstr("Calibration of bought"), HasSubstr("stars &gt;= 4"),
                    Not(HasSubstr(">nan"))));
  const auto metrics = nlohmann::json::parse(Contents(Path("run/metrics.json")));
  EXPECT_EQ(metrics["baselines"]["item and user means"]["bought/auc"], 1);
  EXPECT_TRUE(metrics["validation"]["liked/log_loss"].is_number());
  EXPECT_TRUE(metrics["test"]["liked/user_auc"].is_null());  // each user has one test event
  EXPECT_EQ(metrics["labels"]["liked"]["calibration"].size(), 10);
  std::string events;
  for (const std::string& name : Files("run")) {
    if (name.starts_with("events.")) events = Contents(Path("run/" + name));
  }
  EXPECT_THAT(events,
              AllOf(HasSubstr("validation/liked/auc"), HasSubstr("test_means/liked/log_loss"),
                    HasSubstr("calibration/bought/model")));
  EXPECT_EQ(nlohmann::json::parse(Reel("evaluate run --json").out)["test"], metrics["test"]);
  EXPECT_EQ(Reel(train_ + "--resume").status, 0);
  EXPECT_EQ(Reel("train run --data shop.csv --refresh").status, 0);
}

TEST_F(ScoreTest, EveryPairKeepsItsRow) {
  Csv(train_);
  const Rows rows = Csv("score run --input shop.csv --candidates pairs.csv");
  const auto chance = ::testing::StartsWith("0.");
  EXPECT_THAT(rows, ElementsAre(ElementsAre("user", "item", "bought", "liked"),
                                ElementsAre("u2", "item3", chance, chance),
                                ElementsAre("u0", "item0", chance, chance),
                                ElementsAre("u2", "'=gone", "", ""),
                                ElementsAre("stranger", "item4", chance, chance), rows.at(1)));
  EXPECT_THAT(Reel("score run --input shop.csv --candidates pairs.csv").err,
              AllOf(HasSubstr("1 of 5 candidates have no score"),
                    HasSubstr("1 of 3 users have no known item")));
}

TEST_F(ScoreTest, WithoutLabelsItGivesTheScoresOfRecommend) {
  Csv("train tiny.yaml --data shop.csv");
  const std::string recommend = "recommend run --input shop.csv -k 2";
  Write("best.csv", Reel(recommend).out);
  const Rows best = Csv(recommend);
  const Rows scored = Csv("score run --input shop.csv --candidates best.csv");
  ASSERT_EQ(scored.size(), best.size());
  EXPECT_THAT(scored[0], ElementsAre("user", "item", "score"));
  for (size_t row = 1; row < best.size(); ++row)
    EXPECT_NEAR(std::stod(scored[row][2]), std::stod(best[row][3]), 1e-4);
  ExpectRefused(recommend + " --rank-by liked",
                "--rank-by: the model was trained without rank.labels");
}

TEST_F(ScoreTest, TwoStagesAreRecommendAndThenScore) {
  Csv(train_);
  const std::string recommend = "recommend run --input shop.csv --deny item1 ";
  Write("found.csv", Reel(recommend + "-k 6").out);
  std::map<std::string, double> best;
  for (const auto& row : Csv("score run --input shop.csv --candidates found.csv")) {
    if (row[0] != "user")
      best[row[0]] = std::max(best[row[0]], 3 * std::stod(row[2]) + std::stod(row[3]));
  }
  const Rows ranked = Csv(recommend + "-k 1 --retrieve 6 --rank-by bought=3,liked");
  ASSERT_EQ(ranked.size(), 61);
  EXPECT_THAT(ranked[0], ElementsAre("user", "rank", "item", "score", "bought", "liked"));
  for (const auto& row : std::span(ranked).subspan(1)) {
    EXPECT_NEAR(std::stod(row[3]), best[row[0]], 1e-4);
    EXPECT_NEAR(std::stod(row[3]), 3 * std::stod(row[4]) + std::stod(row[5]), 1e-4);
  }
  EXPECT_EQ(Csv("recommend run --history item1 --rank-by liked=-1 -k 3").size(), 4);
  ExpectRefused(recommend + "--rank-by loved=1", "there is no label \"loved\", only");
  ExpectRefused(recommend + "--rank-by liked=much", "--rank-by takes each label once");
}

TEST_F(ScoreTest, ASweepRanksByTheLowestLogLoss) {
  const std::string sweep =
      std::string("sweep ") + kLabels +
      "evaluation.metric=bought/log_loss sweep.grid.rank.weight=0,10 train.lr=0.02";
  EXPECT_THAT(Reel(sweep).out, HasSubstr("bought/log_loss"));
  const std::string results = Contents(Path("run/results.csv"));
  EXPECT_THAT(results, AllOf(HasSubstr("rank.weight,bought/log_loss,"),
                             HasSubstr("\n1,2,finished,10,"), Not(HasSubstr("nan"))));
  EXPECT_EQ(Reel(sweep + " --resume").status, 0);
  EXPECT_EQ(Contents(Path("run/results.csv")), results);
}

TEST_F(ScoreTest, AFaultyLabelIsNamed) {
  ExpectRefused(train_ + "'rank.labels.dear=price > 5'",
                "rank.labels.dear has \"price\", which must be one column of");
  ExpectRefused(train_ + "rank.labels.bought=event==sell", "rank.labels.bought is constant");
  ExpectRefused(train_ + "'rank.labels.<b>=stars > 4'", "a label's name takes only");
}

}  // namespace
}  // namespace reel
