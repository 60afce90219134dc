// The keys that shape a step's update: accumulation, clipping, groups and freezing.
#include "reel/tests/train/training.h"

namespace reel {
namespace {

class UpdateTest : public TrainingTest {
 protected:
  static absl::StatusOr<RunConfig> With(const RunConfig& config,
                                        const std::vector<std::string>& overrides) {
    return WithOverrides(config, overrides);
  }
  static TensorMap WeightsAfter(const RunConfig& config,
                                const std::vector<std::string>& overrides) {
    return Must(TrainWithoutTest(Must(With(config, overrides)), SmallLog())).model.weights;
  }
  static double Distance(const TensorMap& a, const TensorMap& b, const std::string& name) {
    const std::vector<double> from = a.at(name).ToVector<double>();
    const std::vector<double> to = b.at(name).ToVector<double>();
    return SumOver(std::ssize(from), [&](int64_t i) { return std::abs(from[i] - to[i]); });
  }
};

INSTANTIATE_TEST_SUITE_P(, UpdateTest, ::testing::Values(Device::Cpu(), Device::Cuda()),
                         OnEachDevice::NameOf);

TEST_P(UpdateTest, SmallBatchesAddUpToALargeOne) {
  for (RunConfig config : {Config(3), SampledConfig(3)}) {
    config.model.dropout = 0;
    config.precision = DType::kF32;
    if (config.negatives.count > 0) config.negatives = {15, {"uniform"}};
    // Either way a step is a whole epoch.
    const auto losses = [&](const std::vector<std::string>& overrides) {
      return Must(TrainWithoutTest(Must(With(config, overrides)), SmallLog())).report.curves.loss;
    };
    const std::vector<LossPoint> large = losses({"train.batch_tokens=4096", "train.clip_norm=0.1"});
    const std::vector<LossPoint> small = losses({"train.accumulate=12", "train.clip_norm=0.1"});
    ASSERT_EQ(small.size(), 3);
    ASSERT_EQ(large.size(), 3);
    EXPECT_LT(small[2].loss, small[0].loss - 0.1);
    for (size_t step = 0; step < 3; ++step) EXPECT_NEAR(small[step].loss, large[step].loss, 1e-3);
  }
}

TEST_P(UpdateTest, AllOfThemTogetherRepeatWithoutAGraphAndAfterAStop) {
  for (const RunConfig& base : {Config(2), SampledConfig(2)}) {
    RunConfig config =
        Must(With(base, {"train.accumulate=2", "train.clip_norm=0.5", "train.recompute=true",
                         "train.freeze=norm.bias", "train.groups.slow.match=items",
                         "train.groups.slow.lr_scale=0.3"}));
    const TrainResult whole = Must(Train(config, SmallLog()));
    std::optional<Checkpoint> checkpoint;
    EXPECT_THAT(Outcome(TrainOn(config, SmallLog(), checkpoint, 2)), HasSubstr("stopped"));
    ExpectSameWeights(whole, Must(TrainOn(config, SmallLog(), checkpoint)));
    config.train.graph = false;
    ExpectSameWeights(whole, Must(Train(config, SmallLog())));
  }
}

TEST_P(UpdateTest, ClippingActsOnlyAboveItsLimit) {
  for (const RunConfig& config : {Config(1), SampledConfig(1)}) {
    const TensorMap usual = WeightsAfter(config, {"train.weight_decay=0"});
    ExpectSame(usual, WeightsAfter(config, {"train.weight_decay=0", "train.clip_norm=1e6"}));
    // Gradients far below Adam's epsilon move nothing.
    const TensorMap start = WeightsAfter(config, {"train.lr=0"});
    const TensorMap held = WeightsAfter(config, {"train.weight_decay=0", "train.clip_norm=1e-12"});
    for (const char* name : {"items.table", "norm.weight"})
      EXPECT_LT(Distance(held, start, name), 1e-3 * Distance(usual, start, name)) << name;
  }
}

TEST_P(UpdateTest, FrozenParametersStayAndGroupsMoveAtTheirPace) {
  for (const RunConfig& config : {Config(1), SampledConfig(1)}) {
    const TensorMap start = WeightsAfter(config, {"train.lr=0"});
    const TensorMap frozen = WeightsAfter(config, {"train.freeze=items,blocks.*.conv"});
    for (const auto& [name, weight] : start) {
      const bool stays = name.starts_with("items") || name.starts_with("blocks.0.conv");
      EXPECT_EQ(Distance(start, frozen, name) == 0, stays) << name;
    }
    const TensorMap usual = WeightsAfter(config, {});
    const TensorMap slow =
        WeightsAfter(config, {"train.groups.a.match=items,norm", "train.groups.a.lr_scale=0.01"});
    for (const char* name : {"items.table", "norm.weight"})
      EXPECT_NEAR(Distance(start, slow, name) / Distance(start, usual, name), 0.01, 0.007) << name;
    ExpectSame(
        WeightsAfter(config, {"train.weight_decay=3"}),
        WeightsAfter(config, {"train.groups.all.match=*", "train.groups.all.weight_decay=3"}));
  }
}

TEST_P(UpdateTest, MistakesAreNamed) {
  const auto outcome = [&](const std::vector<std::string>& overrides) {
    const absl::StatusOr<RunConfig> config = With(Config(1), overrides);
    return config.ok() ? Outcome(TrainWithoutTest(*config, SmallLog())) : Outcome(config);
  };
  EXPECT_THAT(outcome({"train.freeze=item"}), AllOf(HasSubstr("train.freeze: no parameter matches"),
                                                    HasSubstr("items, embedding, blocks.0.conv,")));
  EXPECT_THAT(outcome({"train.freeze=*"}), HasSubstr("nothing to train"));
  EXPECT_THAT(outcome({"train.groups.a.match=items", "train.groups.b.match=*.table"}),
              HasSubstr("items.table is in another group already"));
  EXPECT_THAT(outcome({"train.groups.a.lr_scale=2"}), HasSubstr("it must name some parameters"));
  EXPECT_THAT(outcome({"train.groups.a.lr=2"}), HasSubstr("unknown key"));
  for (const std::string key :
       {"train.groups", "train.groups.a", "train.groups.a b.match", "train.groups.null.match"})
    EXPECT_THAT(outcome({key + "=2"}), HasSubstr("train.groups.NAME.KEY"));
}

}  // namespace
}  // namespace reel
