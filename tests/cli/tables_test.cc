// --items, --users, and the features of events.
#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "reel/tests/cli/program.h"

namespace reel {
namespace {

class TablesTest : public ProgramTest {
 protected:
  // Each user keeps to one of four kinds, and buys every third thing that they look at.
  TablesTest() {
    std::string log = "user,sku,time,action\n";
    std::string users = "user,region\n";
    for (int user = 0; user < 60; ++user) {
      absl::StrAppend(&users, "u", user, ",r", user % 4, "\n");
      for (int event = 0; event < 12; ++event)
        absl::StrAppend(&log, "u", user, ",p", user % 4 + 4 * ((user / 4 + event) % 15), ",",
                        1'700'000'000 + event, ",", event % 3 == 2 ? "purchase" : "view", "\n");
    }
    Write("shop.csv", log);
    Write("users.csv", users);
    Write("products.csv", Products(64));
  }

  static std::string Products(int count) {
    std::string table = "sku,name,brand,url\n";
    for (int item = 0; item < count; ++item)
      absl::StrAppend(&table, "p", item, ",<b>Thing ", item, " kind", item % 4, ",b", item % 4,
                      ",/", item, "\n");
    return table;
  }

  Finished Succeeds(const std::string& arguments) const {
    Finished finished = Reel(arguments);
    EXPECT_EQ(finished.status, 0) << finished.err;
    return finished;
  }

  static constexpr const char* kTrain = "train tiny.yaml --data shop.csv --items products.csv ";
};

TEST_F(TablesTest, ARunSaysWhatItChoseAndScoresNewItemsApart) {
  const Finished trained = Succeeds(kTrain);
  EXPECT_THAT(trained.err,
              AllOf(HasSubstr("products.csv: 64 items by \"sku\", of which 4 are not in the log"),
                    HasSubstr("Features of items: \"brand\" as a category, \"name\" as text"),
                    HasSubstr("Not used: \"url\", which only restates the id")));
  EXPECT_THAT(trained.out, HasSubstr("4 items are new"));
  EXPECT_THAT(Contents(Path("run/config.yaml")),
              HasSubstr("features: {brand: category, name: text}"));
  EXPECT_THAT(Contents(Path("run/report.html")),
              AllOf(HasSubstr("New items"), HasSubstr("&lt;b&gt;Thing")));
  const auto metrics = nlohmann::json::parse(Contents(Path("run/metrics.json")));
  EXPECT_EQ(metrics["new_items"]["items"], 4);

  // The model file has all that is needed.
  std::filesystem::remove(Path("products.csv"));
  EXPECT_EQ(nlohmann::json::parse(Succeeds("evaluate run --json").out)["test"], metrics["test"]);
  EXPECT_THAT(Succeeds("recommend run/model.safetensors --history p62 --allow p63").out,
              HasSubstr(",1,p63,"));
}

TEST_F(TablesTest, ANewerTableNeedsNoTraining) {
  Succeeds(kTrain + std::string("train.epochs=20 train.lr=0.01"));
  Write("newer.csv", "sku,brand,name\nfresh,b1,Novelty kind1\nnovel,b2,Novelty kind2\n");
  const std::string recommend = "recommend run --items newer.csv ";
  EXPECT_THAT(Succeeds(recommend + "--history p1,p5 --allow fresh,novel -k 1").out,
              ::testing::ContainsRegex(",1,fresh,[0-9.]+,Novelty kind1"));
  EXPECT_THAT(Succeeds(recommend + "--history novel --allow p1,p2,p3 -k 1").out,
              HasSubstr(",1,p2,"));
  EXPECT_THAT(Succeeds(recommend + "--history p1,p5 -k 5 model.new_item_scale=0").out,
              Not(HasSubstr("fresh")));
  EXPECT_THAT(Succeeds("evaluate run --items newer.csv").out, HasSubstr("6 items are new"));

  Write("less.csv", "sku,brand\nfresh,b1\n");
  ExpectRefused("recommend run --items less.csv --history p1",
                "the feature \"name\" must be one column");
  Succeeds("train tiny.yaml output=plain");
  ExpectRefused("recommend plain --items newer.csv --history p1",
                "trained without features of items");
}

TEST_F(TablesTest, EventsAndUsersAreReadAgainToRecommend) {
  EXPECT_THAT(Succeeds(kTrain + std::string("--users users.csv data.targets=purchase:1")).err,
              AllOf(HasSubstr("Features of events: \"action\" as a category"),
                    HasSubstr("Features of users: \"region\" as a category")));
  const auto answer = [&](const std::string& log, const std::string& more = "") {
    Write("input.csv", log);
    return Succeeds("recommend run --input input.csv " + more);
  };
  const std::string usual = answer("user,sku,time,action\nu1,p1,5,view\n").out;
  EXPECT_EQ(answer("user,sku,time,event_type\nu1,p1,5,view\n").out, usual);
  EXPECT_NE(answer("user,sku,time,action\nu1,p1,5,purchase\n").out, usual);
  Write("moved.csv", "user,region\nu1,r2\n");
  EXPECT_NE(answer("user,sku,time,action\nu1,p1,5,view\n", "--users moved.csv").out, usual);
  EXPECT_THAT(answer("user,sku,time\nu1,p1,5\n").err,
              HasSubstr("\"action\" as a category of each event, and is not given"));
  EXPECT_THAT(Succeeds("recommend run/model.safetensors --input shop.csv").err,
              HasSubstr("\"region\" as a category of each user, and is not given"));
  EXPECT_EQ(nlohmann::json::parse(Succeeds("evaluate run --json").out)["test"],
            nlohmann::json::parse(Contents(Path("run/metrics.json")))["test"]);
}

TEST_F(TablesTest, ResumingRefreshingAndSweepingKeepThem) {
  Succeeds(kTrain + std::string("--users users.csv"));
  const std::string model = Contents(Path("run/model.safetensors"));
  Succeeds(kTrain + std::string("--users users.csv --resume"));
  Succeeds("train run output=again");
  EXPECT_EQ(Contents(Path("again/model.safetensors")), model);

  Write("products.csv", Products(65));
  ExpectRefused(kTrain + std::string("--users users.csv --resume"), "have other features");
  EXPECT_THAT(Succeeds("train run --data shop.csv --refresh").out, HasSubstr("5 items are new"));

  Succeeds(
      "sweep tiny.yaml --data shop.csv --items products.csv sweep.grid.model.id_events=5,50 "
      "output=sweep");
  EXPECT_THAT(Succeeds("train sweep/best.yaml").out, HasSubstr("5 items are new"));
}

TEST_F(TablesTest, ARunWithoutAConfigTakesThem) {
  EXPECT_THAT(Succeeds("train --data shop.csv --items products.csv search.budget=1 device=cpu").out,
              HasSubstr("4 items are new"));
  EXPECT_THAT(Succeeds("inspect shop.csv --users users.csv").out, HasSubstr("Features of users"));
}

}  // namespace
}  // namespace reel
