#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include "reel/tests/cli/program.h"
#include "reel/train/config.h"

namespace reel {
namespace {

using ReelTest = ProgramTest;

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
  ExpectRefused("recommend run --input ann.csv --at soon", "--at: \"soon\" is not a Unix time");
  ExpectRefused("recommend run --history item1 --at 1700000060", "pass --times");
  EXPECT_EQ(
      absl::StrReplaceAll(at("--at 2023-11-15"), {{"ann", ""}}),
      Reel("recommend run --history item1,item2 --times 1700000000,1700000060 --at 2023-11-15")
          .out);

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
  Write("alien.csv", "uid,sku\nann,a\nann,b\nann,c\n");
  EXPECT_THAT(Reel("evaluate run --data alien.csv").err, StartsWith("Columns: user \"uid\""));
  const Finished other = Reel("evaluate run --json data.path=other.txt");
  EXPECT_THAT(other.err,
              AllOf(HasSubstr("2 of 4 events have items"), HasSubstr("this log has none")));
  const auto metrics = nlohmann::json::parse(other.out);
  EXPECT_EQ(metrics["validation"]["hr@50"], 1);
  EXPECT_EQ(metrics["test"]["hr@50"], 0);
}

TEST_F(ReelTest, TrainsWithoutAConfig) {
  Write("more.jsonl", R"({"user": "ann", "item": "item1", "time": 1700000000})");
  const Finished trained = Reel("train --data log.csv more.jsonl train.epochs=1 device=cpu");
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_THAT(trained.err, AllOf(HasSubstr("log.csv and 1 more: "), HasSubstr(" 51 users")));
  EXPECT_THAT(Files("runs/log"),
              ElementsAre("checkpoint.safetensors", "config.yaml", "evaluated.safetensors",
                          StartsWith("events.out.tfevents."), "metrics.json", "model.safetensors",
                          "report.html"));
  EXPECT_EQ(Reel("evaluate runs/log").status, 0);

  ASSERT_EQ(Reel("train tiny.yaml --data - <log.csv").status, 0);
  ExpectRefused("evaluate run", "read its log from standard input");
  EXPECT_EQ(Reel("evaluate run --data log.csv").status, 0);
  EXPECT_THAT(Reel("train run --data log.csv more.jsonl train.init_from=run output=warm").err,
              HasSubstr("Starting from run: 40 items keep their rows, and 0 are new"));
}

TEST_F(ReelTest, InspectShowsWhatWasUnderstood) {
  Write("shop.csv",
        "Sales\nKunde;SKU;Date;Type\nann;007;13.01.2024;view\nann;007;13.01.2024;buy\n;7;14.01."
        "2024;view\n\"b;c\";7;02.01.2024;view\n");
  ExpectRefused(
      "inspect shop.csv",
      "shop.csv:2: found no user column among \"Kunde\" (as in \"ann\"), \"SKU\" (as in \"007\"), "
      "\"Date\" (as in \"13.01.2024\"), \"Type\" (as in \"view\"); set data.columns.user");
  const std::string command = "inspect shop.csv data.columns.user=kunde ";
  EXPECT_THAT(Reel(command).out,
              AllOf(HasSubstr("table, semicolon-separated, header on line 2"),
                    HasSubstr("user \"Kunde\", item \"SKU\", time \"Date\""),
                    HasSubstr("day-first dates, from 2024-01-02T00:00:00Z to 2024-01-13"),
                    HasSubstr("1 without a user"), HasSubstr("\"buy\" 1, \"view\" 2")));
  EXPECT_EQ(Reel(command + "--events").out,
            "user,item,timestamp\nann,007,1705104000\nann,007,1705104000\n\"b;c\",7,1704153600\n");
  const auto json = nlohmann::json::parse(Reel(command + "--json").out);
  EXPECT_THAT((std::vector<int>{json["users"], json["items"], json["events"], json["skipped"],
                                json["repeats"], json["ties"], json["lengths"]["max"]}),
              ElementsAre(2, 2, 3, 1, 1, 1, 2));
  EXPECT_EQ(json["skipped_by_reason"]["no_user"], 1);
}

TEST_F(ReelTest, MetricsRecordTheFiltersAndTheSplit) {
  ASSERT_EQ(
      Reel(
          "train tiny.yaml data.split.by=time data.filter.k_core=8 data.split.test_from=2023-12-18")
          .status,
      0);
  const auto protocol = nlohmann::json::parse(Contents(Path("run/metrics.json")))["protocol"];
  EXPECT_EQ(protocol["split"], "time");
  EXPECT_EQ(protocol["test_from"], "2023-12-18T00:00:00Z");
  EXPECT_EQ(protocol["filter"]["k_core"], 8);
  EXPECT_GT(protocol["rows_skipped"]["k_core"], 0);
  EXPECT_GT(protocol["users_skipped"], 0);
  EXPECT_EQ(protocol["users_skipped"].get<int>() + protocol["users_evaluated"].get<int>(),
            protocol["users"]);
  EXPECT_EQ(nlohmann::json::parse(Reel("evaluate run --json").out)["protocol"], protocol);
}

TEST_F(ReelTest, TheReportLoadsNothingAndKeepsUsersTextAsText) {
  std::string log = "user,item\n";
  for (int event = 0; event < 60; ++event)
    log +=
        "<script>" + std::to_string(event / 6) + ",<img src=x>" + std::to_string(event % 7) + "\n";
  Write("<i>.csv", log);
  Write("titles.csv", "id,title\n<img src=x>1,</table><a href=x>&amp;\n");
  ASSERT_EQ(Reel("train tiny.yaml --data '<i>.csv' --titles titles.csv").status, 0);
  const std::string html = Contents(Path("run/report.html"));
  for (const char* markup : {"<script", "<img", "<a ", "<i>", "<link", "http:", "https:", "url("})
    EXPECT_THAT(html, Not(HasSubstr(markup)));
  for (const char* part :
       {"&lt;script&gt;0", "&lt;/table&gt;&lt;a href=x&gt;&amp;amp;", "Training loss",
        "Validation NDCG@10", "popularity baseline", "By history length", "By item popularity",
        "Coverage", "Sample recommendations", "Leave-one-out"}) {
    EXPECT_THAT(html, HasSubstr(part));
  }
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
  EXPECT_THAT(Reel("train tiny.yaml data.path=torn.csv").err, StartsWith("Columns: user \"user\""));
  ExpectRefused("train tiny.yaml data.path=short.csv", "short.csv: too few events");
  ExpectRefused("train tiny.yaml output=log.csv/run", "cannot create the directory");
  ExpectRefused(
      "train tiny.yaml data.split.by=time data.split.validation_share=0 data.split.test_share=0",
      "a period needs a share above 0");
  ExpectRefused("train", "no log was given");
  ExpectRefused("train tiny.yaml --resume --overwrite", "excludes");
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
  EXPECT_THAT(Contents(SourcePath("docs/config.md")), HasSubstr(table));
}

TEST(ShippedConfigsTest, AreValidAndLeaveTheLogsFormToBeDetected) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(SourcePath("configs"))) {
    if (entry.is_directory()) continue;
    const RunConfig config = Must(ReadRunConfig(entry.path()));
    EXPECT_EQ(config.device, "auto");
    EXPECT_EQ(config.data.format, LogFormat::kAuto);
    EXPECT_EQ(config.data.columns.user + config.data.columns.item + config.data.columns.time, "");
    ++count;
  }
  EXPECT_GE(count, 8);
}

}  // namespace
}  // namespace reel
