// Runs the program as a user would.
#include <cstdlib>

#include <nlohmann/json.hpp>
#include <sys/wait.h>

#include "reel/tests/support.h"
#include "reel/train/config.h"

namespace reel {
namespace {

using ::testing::StartsWith;

constexpr const char* kTinyConfig = R"(
output: run
device: cpu
data: {path: log.csv}
model: {dim: 16, blocks: 1, max_len: 10}
train: {epochs: 2, batch_tokens: 200}
)";

struct Finished {
  int status;
  std::string out;
  std::string err;
};

class ReelTest : public ::testing::Test {
 protected:
  ReelTest() {
    Write("tiny.yaml", kTinyConfig);
    Write("log.csv", Reel("generate users=50 items=40 max_len=15").out);
  }

  Finished Reel(const std::string& arguments) const {
    const std::string command =
        "cd '" + Path("") + "' && '" REEL_PROGRAM "' " + arguments + " >.out 2>.err";
    const int status = std::system(command.c_str());  // NOLINT(concurrency-mt-unsafe): one thread
    return {WEXITSTATUS(status), Contents(Path(".out")), Contents(Path(".err"))};
  }

  void ExpectRefused(const std::string& arguments, const std::string& cause) const {
    const Finished finished = Reel(arguments);
    EXPECT_EQ(finished.status, 2) << arguments;
    EXPECT_EQ(finished.out, "");
    EXPECT_THAT(finished.err, AllOf(StartsWith("reel: "), HasSubstr(cause)));
    EXPECT_EQ(std::ranges::count(finished.err, '\n'), 1) << finished.err;
  }

  std::string Path(std::string_view name) const { return directory_.Path(name); }
  void Write(std::string_view name, std::string_view contents) const {
    directory_.Write(name, contents);
  }

 private:
  ScratchDirectory directory_;
};

TEST_F(ReelTest, EvaluateRepeatsWhatTrainReported) {
  const Finished trained = Reel("train tiny.yaml evaluation.cutoffs=5,20");
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_THAT(trained.out, AllOf(HasSubstr("NDCG@20"), HasSubstr("popularity")));
  EXPECT_THAT(trained.err, AllOf(HasSubstr("items, from 2023-11-"), HasSubstr("epoch 2/2")));
  const auto metrics = nlohmann::json::parse(Contents(Path("run/metrics.json")));
  EXPECT_GT(metrics["test"]["mrr@20"], 0);
  EXPECT_GT(metrics["total_seconds"], metrics["epoch_seconds"]);
  EXPECT_EQ(metrics["protocol"]["users_evaluated"], 50);

  const auto again = nlohmann::json::parse(Reel("evaluate run --json").out);
  for (const char* part : {"test", "validation", "popularity", "protocol"})
    EXPECT_EQ(again[part], metrics[part]) << part;
}

TEST_F(ReelTest, ProfilePrintsTimeByOp) {
  EXPECT_THAT(Reel("train tiny.yaml --profile").out,
              AllOf(HasSubstr("backward us"), HasSubstr("\nCausalAttention "),
                    HasSubstr("\nAdamW "), HasSubstr("100.0%")));
  EXPECT_THAT(
      Reel("train tiny.yaml --profile --overwrite train.epochs=1 train.batch_tokens=9999").out,
      HasSubstr("There is no profile"));
}

TEST_F(ReelTest, TheAnchorRequestIsDeclaredAndTakesATime) {
  const Finished trained = Reel("train tiny.yaml model.time.anchor=request");
  ASSERT_EQ(trained.status, 0) << trained.err;
  constexpr const char* kNotice = "The model was told when each target happened.";
  EXPECT_THAT(trained.out, HasSubstr(kNotice));
  EXPECT_THAT(Reel("evaluate run").out, HasSubstr(kNotice));
  const auto metrics = nlohmann::json::parse(Contents(Path("run/metrics.json")));
  EXPECT_EQ(metrics["protocol"]["target_time_given"], true);
  EXPECT_EQ(nlohmann::json::parse(Reel("evaluate run --json").out)["test"], metrics["test"]);

  Write("ann.csv", "user,item,time\nann,item1,1700000000\nann,item2,1700000060\n");
  const auto at = [&](const std::string& flag) {
    return Reel("recommend run --input ann.csv " + flag).out;
  };
  EXPECT_EQ(at(""), at("--at 1700000060"));
  EXPECT_NE(at(""), at("--at 1700006400"));
  EXPECT_EQ(at("--at 2023-11-15"), at("--at 1700006400"));
  ExpectRefused("recommend run --input ann.csv --at soon", "--at: \"soon\" is neither");
  ExpectRefused("recommend run --history item1 --at 1700000060", "--at requires --input");

  EXPECT_THAT(Reel("train tiny.yaml output=other").out, Not(HasSubstr(kNotice)));
  ExpectRefused("recommend other --input ann.csv --at 1700000060", "model.time.anchor=request");
}

TEST_F(ReelTest, TheResolvedConfigRepeatsTheRun) {
  ASSERT_EQ(Reel("train tiny.yaml train.lr=0.01").status, 0);
  ASSERT_EQ(Reel("train run/config.yaml output=again").status, 0);
  EXPECT_TRUE(Contents(Path("run/model.safetensors")) == Contents(Path("again/model.safetensors")));
}

TEST_F(ReelTest, EvaluatesAnotherLogByRawId) {
  ASSERT_EQ(Reel("train tiny.yaml").status, 0);
  Write("other.txt", "ann item1 new item2 newer\n");
  Write("alien.txt", "ann a b c\n");
  ExpectRefused("evaluate run data.path=alien.txt",
                "alien.txt: the model knows none of these items");
  const Finished other = Reel("evaluate run --json data.path=other.txt");
  EXPECT_THAT(other.err,
              AllOf(HasSubstr("2 of 4 events have items"), HasSubstr("this log has none")));
  const auto metrics = nlohmann::json::parse(other.out);
  EXPECT_EQ(metrics["validation"]["hr@50"], 1);
  EXPECT_EQ(metrics["test"]["hr@50"], 0);
}

TEST_F(ReelTest, RecommendsAsCsv) {
  ASSERT_EQ(Reel("train tiny.yaml").status, 0);
  const Finished single = Reel("recommend run --history item1,nothing,item2 -k 2");
  EXPECT_THAT(single.out,
              ::testing::MatchesRegex(
                  "user,rank,item,score\n,1,item[0-9]+,[-0-9.e]+\n,2,item[0-9]+,[-0-9.e]+\n"));
  EXPECT_THAT(single.err, HasSubstr("skipped \"nothing\""));

  Write("users.csv", "who;item\n\"a,\"\"b\"\"\";item1\ncold;nothing\n");
  const Finished each = Reel("recommend run --input users.csv -k 1 data.columns.user=who");
  EXPECT_THAT(each.out, AllOf(HasSubstr("\n\"a,\"\"b\"\"\",1,item"), HasSubstr("\ncold,1,item")));
  EXPECT_THAT(each.err, HasSubstr("most popular items to 1 of 2 users"));
}

TEST_F(ReelTest, BadInputIsOneLineAndStatusTwo) {
  Write("typo.yaml", "model:\n  dimm: 8\n");
  Write("torn.csv", "user,item,time\nu,a,1\nu,b\n");
  Write("short.csv", "user,item\nu,a\nu,b\n");
  ExpectRefused("train absent.yaml", "absent.yaml: cannot open: No such file");
  ExpectRefused("train typo.yaml",
                "typo.yaml:2: unknown key \"model.dimm\"; did you mean model.dim?");
  ExpectRefused("train tiny.yaml model.heads=3",
                "model.heads is \"3\", but it must divide model.dim");
  ExpectRefused("train tiny.yaml model.branches=conv,mlp",
                "command line: model.branches is \"conv, mlp\", but the only branches are "
                "attention, conv, ffn");
  Write("odd.yaml", "\nmodel: {dim: 65}\n");
  ExpectRefused("train odd.yaml", "odd.yaml:2: model.heads is");
  ExpectRefused("train tiny.yaml device=cuda:99", "cannot use device cuda:99: ");
  ExpectRefused("train tiny.yaml data.path=absent.csv", "absent.csv: cannot open: No such file");
  ExpectRefused("train tiny.yaml data.path=torn.csv", "torn.csv:3: expected 3 fields");
  ExpectRefused("train tiny.yaml data.path=short.csv", "short.csv: too few events");
  ExpectRefused("train tiny.yaml output=log.csv/run", "cannot create the directory");
  ExpectRefused("train", "config is required");
  ExpectRefused("evaluate absent", "absent/config.yaml: cannot open");
  ExpectRefused("evaluate absent model.dim=8", "has no effect on a trained model");
  ExpectRefused("recommend absent --history a", "absent/model.safetensors: cannot open");
  ExpectRefused("recommend absent", "--history");
  EXPECT_FALSE(std::filesystem::exists(Path("run")));
}

TEST_F(ReelTest, AnEarlierRunIsReplacedOnlyWhenAskedAndOnlyByAModel) {
  ASSERT_EQ(Reel("train tiny.yaml train.lr=1e300").status, 1);  // and is not in the way
  ASSERT_EQ(Reel("train tiny.yaml").status, 0);
  Write("run/notes.txt", "mine");
  const auto files = [&] {
    return Contents(Path("run/model.safetensors")) + Contents(Path("run/config.yaml")) +
           Contents(Path("run/metrics.json"));
  };
  const std::string first = files();
  ExpectRefused("train tiny.yaml train.seed=2", "run: the directory is not empty");

  const Finished diverged = Reel("train tiny.yaml train.lr=1e300 --overwrite");
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.err, HasSubstr("reel: the loss is not finite at step 2"));
  EXPECT_TRUE(files() == first);

  ASSERT_EQ(Reel("train tiny.yaml --overwrite train.seed=2").status, 0);
  EXPECT_THAT(Contents(Path("run/config.yaml")), HasSubstr("seed: 2"));
  EXPECT_EQ(Contents(Path("run/notes.txt")), "mine");
}

TEST_F(ReelTest, TheDocsListEveryKeyAsItIsDeclared) {
  const std::string table = Reel("keys").out;
  EXPECT_THAT(table, HasSubstr("| `model.dim` |"));
  EXPECT_THAT(Contents(REEL_SOURCE_DIR "/docs/config.md"), HasSubstr(table));
}

TEST(ShippedConfigsTest, AreValidAndLeaveTheLogsFormToBeDetected) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(REEL_SOURCE_DIR "/configs")) {
    const RunConfig config = Must(ReadRunConfig(entry.path()));
    EXPECT_EQ(config.device, "auto");
    EXPECT_EQ(config.data.format, LogFormat::kAuto);
    EXPECT_EQ(config.data.columns.user + config.data.columns.item + config.data.columns.time, "");
    ++count;
  }
  EXPECT_GE(count, 4);
}

}  // namespace
}  // namespace reel
