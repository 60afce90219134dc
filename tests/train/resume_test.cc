#include "reel/serve/model.h"
#include "reel/tests/train/training.h"

namespace reel {
namespace {

REEL_TRAIN_ON_EACH_DEVICE(ResumeTest);

TEST_P(ResumeTest, StoppingAfterAnyStepChangesNoBit) {
  const Log log = SmallLog();
  RunConfig config = Config(3);
  config.train.eval_every = 1;
  const TrainResult unbroken = Must(Train(config, log));
  const Checkpoint end = FinalCheckpoint(config, log);
  for (const int64_t steps : {1, 4}) {
    std::optional<Checkpoint> checkpoint;
    absl::StatusOr<TrainResult> result;
    int64_t runs = 0;
    do {
      result = TrainOn(config, log, checkpoint, steps);
      ++runs;
    } while (absl::IsCancelled(result.status()));
    EXPECT_EQ(runs, (end.position.steps + steps - 1) / steps);
    ExpectSameWeights(unbroken, Must(result));
    EXPECT_EQ(result->report.curves, unbroken.report.curves);
    EXPECT_EQ(result->report.evaluation.test, unbroken.report.evaluation.test);
    ExpectSame(end.optimizer, checkpoint.value_or(Checkpoint()).optimizer);
    ExpectSameWeights(unbroken, Must(TrainOn(config, log, checkpoint)));  // with nothing left to do
  }
}

TEST_P(ResumeTest, EvaluatingOrSavingMoreOftenChangesNoWeight) {
  const Log log = SmallLog();
  RunConfig config = Config(4);
  const Checkpoint seldom = FinalCheckpoint(config, log);
  config.train.eval_every = 1;
  config.train.checkpoint_every = 0;
  const Checkpoint often = FinalCheckpoint(config, log);
  EXPECT_EQ(often.curves.validation.size(), 4);
  ExpectSame(seldom.weights, often.weights);
}

// Many rows are behind with their decay whenever it stops.
TEST_P(ResumeTest, ASampledRunResumesExactlyHoweverOftenItIsValidated) {
  const Log log = GenerateLog({.users = 120, .items = 2000, .min_len = 2, .max_len = 25});
  RunConfig config = SampledConfig(3);
  const Checkpoint unbroken = FinalCheckpoint(config, log);
  config.train.eval_every = 1;
  std::optional<Checkpoint> checkpoint;
  int stops = 0;
  while (absl::IsCancelled(TrainOn(config, log, checkpoint, 4).status())) ++stops;
  EXPECT_GT(stops, 2);
  ExpectSame(unbroken.weights, checkpoint.value_or(Checkpoint()).weights);
  ExpectSame(unbroken.optimizer, checkpoint.value_or(Checkpoint()).optimizer);
}

TEST_P(ResumeTest, RefusesAnotherLogOrConfigAndSaysWhatChanged) {
  const auto log_with = [](const char* user, const char* item, int64_t time) {
    LogBuilder builder;
    for (int event = 0; event < 9; ++event) builder.Add("ann", std::to_string(event % 4), {event});
    builder.Add(user, item, {time});
    return builder.Build();
  };
  const Log log = log_with("bob", "0", 5);
  RunConfig config = Config(2);
  const Checkpoint checkpoint = FinalCheckpoint(config, log);
  const auto outcome = [&](const Log& other) {
    return Outcome(Train(config, other, {.resume = &checkpoint}));
  };
  EXPECT_THAT(outcome(log_with("bob", "new", 5)),
              HasSubstr("the log has changed: it had 10 events, 2 users and 4 items, and now has "
                        "10 events, 2 users and 5 items"));
  EXPECT_THAT(outcome(log_with("bo", "0", 5)), HasSubstr("it has other ids"));
  EXPECT_THAT(outcome(log_with("bob", "1", 5)), HasSubstr("its users have other items"));
  EXPECT_THAT(outcome(log_with("bob", "0", 6)), HasSubstr("other times"));
  config.output = "elsewhere";
  config.train.eval_every = 1;
  EXPECT_EQ(outcome(log), "OK");
  config.model.dim = 16;
  config.train.seed = 2;
  EXPECT_THAT(outcome(log),
              HasSubstr("model.dim was 32 and is now 16; train.seed was 1 and is now 2"));
}

TEST_P(ResumeTest, StopsEarlyOncePatienceRunsOut) {
  // Pure noise, on which more training does not help.
  const Log log = GenerateLog({.users = 100, .items = 60, .max_len = 20, .noise = 1});
  RunConfig config = Config(40);
  config.train.eval_every = 2;
  config.train.patience = 3;
  std::optional<Checkpoint> checkpoint;
  const RunReport report = Must(TrainOn(config, log, checkpoint)).report;
  EXPECT_TRUE(report.stopped_early);
  EXPECT_EQ(report.epochs, report.best_epoch + 6);
  EXPECT_EQ(Must(TrainOn(config, log, checkpoint)).report.epochs, report.epochs);
  config.train.patience = 4;
  EXPECT_GT(Must(TrainOn(config, log, checkpoint)).report.epochs, report.epochs);
}

TEST_P(ResumeTest, NeverSavesWeightsThatAreNotFinite) {
  RunConfig config = Config(2);
  config.train.lr = 1e300;
  std::optional<Checkpoint> checkpoint;
  EXPECT_THAT(Outcome(TrainOn(config, SmallLog(), checkpoint, 1)),
              HasSubstr("the weights are not finite at step 1"));
  EXPECT_FALSE(checkpoint);
}

TEST_P(ResumeTest, AWarmStartKeepsRowsByRawIdAndAddsNewItems) {
  const ScratchDirectory directory;
  const StoredModel earlier = Must(Train(Config(2), SmallLog())).model;
  ASSERT_EQ(Outcome(WriteModelFile(directory.Path("model.safetensors"), earlier)), "OK");
  LogBuilder builder;
  int64_t time = 0;
  for (const char* item : {"item7", "a new one", "item3", "item35+", "item9", "item7"})
    builder.Add("ann", item, {++time});
  const Log newer = builder.Build();
  RunConfig config = Config(2);
  config.train.init_from = directory.Path("");
  config.train.lr = 0;

  StoredModel warm = Must(Train(config, newer)).model;
  EXPECT_EQ(warm.items.size(), earlier.items.size() + 2);
  const Tensor table = warm.weights.extract("items.table").mapped();
  ExpectSame(warm.weights, earlier.weights);
  for (int32_t item = 0; item < earlier.items.size(); ++item) {
    const int32_t row = warm.items.Find(earlier.items[item]).value_or(-1);
    EXPECT_THAT(table.Rows(row, row + 1),
                IsIdenticalTo(earlier.weights.at("items.table").Rows(item, item + 1)));
  }

  config.train.lr = 0.01;
  const TrainResult unbroken = Must(Train(config, newer));
  std::optional<Checkpoint> checkpoint;
  EXPECT_TRUE(absl::IsCancelled(TrainOn(config, newer, checkpoint, 1).status()));
  RunConfig deeper = config;
  deeper.model.blocks = 2;
  EXPECT_THAT(
      Outcome(Train(deeper, newer)),
      HasSubstr("train.init_from: that model has another shape: model.blocks was 1 and is now 2"));
  std::filesystem::remove(directory.Path("model.safetensors"));
  ExpectSameWeights(unbroken, Must(TrainOn(config, newer, checkpoint)));
}

TEST(CheckpointTest, NoChangedByteOrCutGoesUnnoticed) {
  const std::string whole = Contents(SourcePath("tests/stored/1/checkpoint.safetensors"));
  const ScratchDirectory directory;
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::string bytes = whole;
    // Half of them in the header, which is a small part of the file.
    const auto place =
        random.Below(static_cast<int64_t>(trial % 2 == 0 ? bytes.size() : bytes.find("}} ")));
    if (trial % 3 == 0) {
      bytes.resize(place);
    } else {
      bytes[place] = static_cast<char>(bytes[place] ^ (1 << random.Below(8)));
    }
    // The checksum may be left out, so damage to its name alone does no harm.
    const bool harmless =
        bytes.size() == whole.size() && bytes.find("\"checksum\"") == std::string::npos;
    EXPECT_TRUE(harmless || !ReadCheckpoint(directory.Write("checkpoint", bytes)).ok()) << place;
  }
}

}  // namespace
}  // namespace reel
