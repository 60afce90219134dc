#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "reel/tests/cli/program.h"

namespace reel {
namespace {

class RefreshTest : public ProgramTest {
 protected:
  // The days from `first` up to `end`, on each of which 30 users take two items. From day 8 on, one
  // of those is "launch".
  void WriteDays(std::string_view name, int first, int end) const {
    std::string log = "user,item,timestamp\n";
    for (int day = first; day < end; ++day) {
      for (int user = 0; user < 30; ++user) {
        const int time = 1'700'000'000 + 86'400 * day;
        absl::StrAppend(&log, user, ",item", (user + day * day) % 20, ",", time, "\n", user, ",",
                        day < 8 ? absl::StrCat("item", user % 7) : "launch", ",", time, "\n");
      }
    }
    Write(name, log);
  }

  void SetUp() override {
    WriteDays("old.csv", 0, 8);
    const Finished trained = Reel("train tiny.yaml --data old.csv");
    ASSERT_EQ(trained.status, 0) << trained.err;
    EXPECT_THAT(trained.out, AllOf(HasSubstr("personal frequency"), HasSubstr("95% interval")));
  }

  std::string ModelBytes(const std::string& run = "run") const {
    return Contents(Path(run + "/model.safetensors"));
  }
};

TEST_F(RefreshTest, AWholeNewerLogGivesTheRunThatTrainingOnItWould) {
  WriteDays("new.csv", 0, 9);
  const Finished refreshed = Reel("train run --data new.csv --refresh");
  ASSERT_EQ(refreshed.status, 0) << refreshed.err;
  ASSERT_EQ(Reel("train tiny.yaml --data new.csv output=fresh").status, 0);
  EXPECT_TRUE(ModelBytes() == ModelBytes("fresh"));
  EXPECT_EQ(Files("run").size(), Files("fresh").size());
  EXPECT_EQ(nlohmann::json::parse(Reel("evaluate run --json").out)["test"],
            nlohmann::json::parse(Contents(Path("run/metrics.json")))["test"]);
}

TEST_F(RefreshTest, ALogOfOnlyTheLatestDaysKeepsWhatWasLearnt) {
  WriteDays("new.csv", 8, 12);
  const Finished refreshed = Reel("train run --data new.csv --refresh");
  ASSERT_EQ(refreshed.status, 0) << refreshed.err;
  EXPECT_THAT(refreshed.err, HasSubstr("20 items keep their rows, and 1 are new"));
  EXPECT_THAT(Reel("recommend run --history item1 -k 30").out, HasSubstr("launch"));
}

TEST_F(RefreshTest, OneThatFailsLeavesTheOldRun) {
  const std::string before = ModelBytes() + Contents(Path("run/config.yaml"));
  WriteDays("new.csv", 0, 9);
  EXPECT_EQ(Reel("train run --data new.csv --refresh train.lr=1e300").status, 1);
  ExpectRefused("train run --data absent.csv --refresh", "cannot open");
  ExpectRefused("train tiny.yaml --refresh", "--refresh needs the directory of a run");
  EXPECT_TRUE(ModelBytes() + Contents(Path("run/config.yaml")) == before);
}

TEST_F(RefreshTest, AnOlderLogGivesNoFigure) {
  WriteDays("older.csv", 0, 6);
  ExpectRefused("evaluate run --data older.csv", "the model has been trained on the");
  ExpectRefused("train run --data older.csv train.init_from=run output=warm",
                "the model has been trained on the");
  ExpectRefused("evaluate run data.split.horizon=2", "the model has been trained on the");
}

}  // namespace
}  // namespace reel
