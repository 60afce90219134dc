// Each folder here holds what a release wrote in one format version: the config, the model and the
// checkpoint of run.yaml on log.csv, stopped after step 16; such a checkpoint with 3 negatives; and
// a stream of that model. Folder 1 and its figures below come from release 0.1.0. Folder 2 has
// visits and repeats, and its checkpoint is of the refit; 2/features/ is a finished run with every
// kind of feature, and 2/labels/ one of that log with a ranking head. The files must open for good,
// so never write them again; a new version gets a new folder.
#include "reel/serve/streams.h"
#include "reel/tests/support.h"
#include "reel/train/run.h"

namespace reel {
namespace {

using ::testing::FieldsAre;
using ::testing::FloatNear;

std::string Stored(int version, const std::string& name) {
  return SourcePath("tests/stored/") + std::to_string(version) + "/" + name;
}

// The stored config has every value, whatever the defaults have become.
RunConfig ConfigOn(Device device, const std::vector<std::string>& more = {}) {
  return Must(WithOverrides(
      Must(ReadRunConfig(Stored(1, kConfigFile), {"device=" + device.ToString(), "precision=f32",
                                                  "data.path=" + Stored(1, "log.csv")})),
      more));
}

TEST(StoredFilesTest, ThereAreSomeOfTheVersionsThatThisReleaseWrites) {
  EXPECT_TRUE(std::filesystem::exists(Stored(kModelFormatVersion, kModelFile)));
  EXPECT_TRUE(std::filesystem::exists(Stored(kCheckpointFormatVersion, kCheckpointFile)));
}

REEL_TEST_ON_EACH_DEVICE(Version1Test);

TEST_P(Version1Test, TheModelAnswersAsItDid) {
  const Model model =
      Must(Model::Load(Stored(1, kModelFile), {.device = GetParam(), .precision = DType::kF32}));
  EXPECT_THAT(model.Answer({{"item1", "item2"}, {1'700'000'000, 1'700'090'000}}, 3).items,
              ElementsAre(FieldsAre("item5", FloatNear(11.8856, 1e-3)),
                          FieldsAre("item4", FloatNear(10.4870, 1e-3)),
                          FieldsAre("item9", FloatNear(10.0441, 1e-3))));
}

TEST_P(Version1Test, TheStreamGoesOn) {
  StreamPool pool(
      Must(Model::Load(Stored(1, kModelFile), {.device = GetParam(), .precision = DType::kF32})));
  const Recommendation answer =
      pool.Recommend(Must(pool.Restore(Contents(Stored(1, "stream.bin")))), 2);
  EXPECT_THAT(answer.items, ElementsAre(FieldsAre("item7", FloatNear(10.6090, 1e-3)),
                                        FieldsAre("item9", FloatNear(10.0634, 1e-3))));
  EXPECT_EQ(answer.unknown_events, 1);
}

TEST_P(Version1Test, TheCheckpointIsWholeAndResumes) {
  const Checkpoint checkpoint = Must(ReadCheckpoint(Stored(1, kCheckpointFile)));
  EXPECT_THAT(checkpoint.position,
              FieldsAre(2, 2, 16, 118, FieldsAre(4.1182925701141357, 2), FieldsAre(0, 0)));
  EXPECT_THAT(checkpoint.optimizer.at("steps").ToVector<int64_t>(), ElementsAre(16));
  for (const auto& [name, weight] : Must(ReadModelFile(Stored(1, kModelFile))).weights)
    EXPECT_THAT(checkpoint.best.weights.at(name), IsIdenticalTo(weight)) << name;

  const RunConfig config = ConfigOn(GetParam());
  const Curves curves =
      Must(Train(config, Must(ReadLog(config.data)), {.resume = &checkpoint})).report.curves;
  ASSERT_EQ(curves.validation.size(), 3);
  EXPECT_NEAR(curves.validation[0].metrics["NDCG@3"], 0.521821626, 1e-8);
  // The second step after it depends on the optimizer's state too.
  EXPECT_NEAR(curves.loss[17].loss, 2.908267, 1e-3);
}

TEST_P(Version1Test, TheSampledCheckpointResumes) {
  const RunConfig config = ConfigOn(GetParam(), {"loss.softmax=sampled", "loss.negatives.count=3"});
  const Log log = Must(ReadLog(config.data));
  const Checkpoint checkpoint = Must(ReadCheckpoint(Stored(1, "sampled_checkpoint.safetensors")));
  EXPECT_NEAR(Must(Train(config, log, {.resume = &checkpoint})).report.curves.loss[18].loss,
              11.999286, 1e-3);
}

TEST_P(Version1Test, ARunGoesOnAndRepeatsAsItDidUnderItsStoredConfigOrItsOwn) {
  const ScratchDirectory directory;
  // With ties and repeats, which today's defaults would take up.
  const RunConfig stored =
      ConfigOn(GetParam(), {"data.path=" + Stored(2, "log.csv"), "data.exclude_seen=false"});
  const TrainResult repeated = Must(Train(stored, Must(ReadLog(stored.data))));
  EXPECT_FALSE(repeated.model.config.visits || repeated.model.config.has_repeats() ||
               repeated.evaluated);
  EXPECT_TRUE(stored.data.filter.keep_returns && !stored.split.frozen);

  const RunConfig by_hand =
      Must(ReadRunConfig(Stored(1, "run.yaml"),
                         {"device=" + GetParam().ToString(), "precision=f32",
                          "data.path=" + Stored(1, "log.csv"), "output=" + directory.Path("")}));
  EXPECT_TRUE(by_hand.train.refit);
  std::filesystem::copy(Stored(1, kCheckpointFile), directory.Path(""));
  const RunReport resumed = Must(TrainRun(by_hand, {.if_exists = IfExists::kResume}));
  EXPECT_NEAR(resumed.curves.loss[17].loss, 2.908267, 1e-3);
  EXPECT_FALSE(resumed.refit);
  EXPECT_FALSE(Must(TrainRun(by_hand, {.if_exists = IfExists::kResume})).refit);

  const RunConfig config = ConfigOn(GetParam());
  EXPECT_NEAR(Must(Train(config, Must(ReadLog(config.data)))).report.curves.loss[17].loss, 2.908267,
              1e-3);
}

REEL_TEST_ON_EACH_DEVICE(Version2Test);

TEST_P(Version2Test, TheModelAnswersAndTheStreamGoesOn) {
  const Model model =
      Must(Model::Load(Stored(2, kModelFile), {.device = GetParam(), .precision = DType::kF32}));
  EXPECT_THAT(
      model.Answer({{"item1", "item2", "item1"}, {1'700'000'000, 1'700'000'000, 1'700'090'000}}, 2)
          .items,
      ElementsAre(FieldsAre("item2", FloatNear(10.3744, 1e-3)),
                  FieldsAre("item1", FloatNear(9.9990, 1e-3))));
  StreamPool pool(model);
  EXPECT_THAT(pool.Recommend(Must(pool.Restore(Contents(Stored(2, "stream.bin")))), 2).items,
              ElementsAre(FieldsAre("item5", FloatNear(9.9063, 1e-3)),
                          FieldsAre("item3", FloatNear(9.8069, 1e-3))));
}

TEST_P(Version2Test, CellsMeanToAModelWhatTheyDid) {
  const StoredModel stored = Must(ReadModelFile(Stored(2, "features/model.safetensors")));
  const RunConfig config = Must(ReadRunConfig(Stored(2, "features/run.yaml"),
                                              {"data.path=" + Stored(2, "features/log.csv"),
                                               "items.path=" + Stored(2, "features/items.csv"),
                                               "users.path=" + Stored(2, "features/users.csv")}));
  LogReading reading;
  const Log log = Must(ReadLogAndTables(config, reading));
  EXPECT_EQ(log.arrays().item_table.rows().terms, stored.item_table.rows().terms);
  const Checkpoint checkpoint = Must(ReadCheckpoint(Stored(2, "features/checkpoint.safetensors")));
  EXPECT_EQ(Outcome(Train(config, log, {.resume = &checkpoint})), "OK");

  const Model model = Must(Model::From(stored, {.device = GetParam(), .precision = DType::kF32}));
  const auto expected = ElementsAre(FieldsAre("item7", FloatNear(13.9186, 1e-3)),
                                    FieldsAre("item3", FloatNear(13.8202, 1e-3)));
  EXPECT_THAT(model
                  .Answer({.history = {"item1", "item11"},
                           .details = {{{"event", "view"}}, {{"event", "buy"}}},
                           .user = {{"region", "r1"}}},
                          2)
                  .items,
              expected);
  StreamPool pool(model);
  EXPECT_THAT(
      pool.Recommend(Must(pool.Restore(Contents(Stored(2, "features/stream.bin")))), 2).items,
      expected);
}

TEST_P(Version2Test, AModelWithLabelsScoresAsItDid) {
  const RunConfig config = Must(
      ReadRunConfig(Stored(2, "labels/run.yaml"), {"data.path=" + Stored(2, "features/log.csv")}));
  LogReading reading;
  const Checkpoint checkpoint = Must(ReadCheckpoint(Stored(2, "labels/checkpoint.safetensors")));
  const TrainResult resumed =
      Must(Train(config, Must(ReadLogAndTables(config, reading)), {.resume = &checkpoint}));
  for (const StoredModel& stored :
       {resumed.model, Must(ReadModelFile(Stored(2, "labels/model.safetensors")))}) {
    const Model model = Must(Model::From(stored, {.device = GetParam(), .precision = DType::kF32}));
    EXPECT_THAT(
        model.Score({.history = {"item1"}, .details = {{{"event", "view"}}}}, {"item3", "item7"})
            .values,
        ElementsAre(FloatNear(0.3971, 1e-4), FloatNear(0.4208, 1e-4)));
  }
}

TEST_P(Version2Test, TheRefitResumesToTheModel) {
  const Checkpoint checkpoint = Must(ReadCheckpoint(Stored(2, kCheckpointFile)));
  EXPECT_EQ(checkpoint.refit.position.steps, 8);
  const RunConfig config = Must(ReadRunConfig(
      Stored(2, kConfigFile),
      {"device=" + GetParam().ToString(), "precision=f32", "data.path=" + Stored(2, "log.csv")}));
  const StoredModel resumed =
      Must(Train(config, Must(ReadLog(config.data)), {.resume = &checkpoint})).model;
  const StoredModel stored = Must(ReadModelFile(Stored(2, kModelFile)));
  EXPECT_EQ(resumed.trained.marks(), stored.trained.marks());
  for (const auto& [name, weight] : stored.weights)
    EXPECT_THAT(resumed.weights.at(name), IsNear(weight, 1e-2)) << name;
}

}  // namespace
}  // namespace reel
