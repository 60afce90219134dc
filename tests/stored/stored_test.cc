// Each folder here holds what a release wrote in one format version: the model and the checkpoint
// of run.yaml on log.csv, stopped after step 16, and such a checkpoint with 3 negatives. They must
// open for good, so never write them again; a new version gets a new folder.
#include "reel/serve/model.h"
#include "reel/tests/support.h"
#include "reel/train/run.h"

namespace reel {
namespace {

using ::testing::FieldsAre;
using ::testing::FloatNear;

std::string Stored(int version, const std::string& name) {
  return REEL_SOURCE_DIR "/tests/stored/" + std::to_string(version) + "/" + name;
}

// run.yaml, with the values that it leaves to defaults and the checkpoints were written under.
RunConfig ConfigOn(Device device, int negatives) {
  return Must(ReadRunConfig(
      Stored(1, "run.yaml"),
      {"device=" + device.ToString(), "precision=f32", "loss.top.head=own",
       "model.input_dropout_ratio=1", "loss.negatives.count=" + std::to_string(negatives)}));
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
              ElementsAre(FieldsAre("item7", FloatNear(13.4316, 1e-3)),
                          FieldsAre("item6", FloatNear(12.6919, 1e-3)),
                          FieldsAre("item4", FloatNear(11.9165, 1e-3))));
}

TEST_P(Version1Test, TheCheckpointIsWholeAndResumes) {
  const Checkpoint checkpoint = Must(ReadCheckpoint(Stored(1, kCheckpointFile)));
  EXPECT_THAT(checkpoint.position,
              FieldsAre(2, 2, 16, 118, FieldsAre(5.6811442375183105, 2), FieldsAre(0, 0)));
  EXPECT_THAT(checkpoint.optimizer.at("steps").ToVector<int64_t>(), ElementsAre(16));
  for (const auto& [name, weight] : Must(ReadModelFile(Stored(1, kModelFile))).weights)
    EXPECT_THAT(checkpoint.best.weights.at(name), IsIdenticalTo(weight)) << name;

  const RunConfig config = ConfigOn(GetParam(), 0);
  const Curves curves =
      Must(Train(config, Must(ReadLog({{Stored(1, "log.csv")}})), {.resume = &checkpoint}))
          .report.curves;
  ASSERT_EQ(curves.validation.size(), 3);
  EXPECT_NEAR(curves.validation[0].metrics[0].ndcg, 0.40773244, 1e-8);
  // The second step after it depends on the optimizer's state too.
  EXPECT_NEAR(curves.loss[17].loss, 6.51132, 1e-3);
}

TEST_P(Version1Test, TheSampledCheckpointResumes) {
  const RunConfig config = ConfigOn(GetParam(), 3);
  const Log log = Must(ReadLog({{Stored(1, "log.csv")}}));
  const Checkpoint checkpoint = Must(ReadCheckpoint(Stored(1, "sampled_checkpoint.safetensors")));
  EXPECT_NEAR(Must(Train(config, log, {.resume = &checkpoint})).report.curves.loss[18].loss,
              7.25434, 1e-3);
}

}  // namespace
}  // namespace reel
