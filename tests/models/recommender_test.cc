#include "reel/models/recommender.h"

#include <numeric>

#include "reel/models/objective.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/reduce/reduce.h"
#include "reel/tests/models/events.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

constexpr int64_t kItems = 11;

ModelConfig Small() {
  return {
      .dim = 8, .blocks = 2, .heads = 2, .max_len = 6, .conv_width = 3, .ffn = 1, .cosine = 0.5};
}

// What the defaults leave out.
ModelConfig Unusual(ModelConfig config) {
  config.branches = {"filter", "plain_attention", "conv", "attention", "plain_ffn"};
  config.bias = RelativeBias::kTime;
  config.static_conv = true;
  config.embeds_time = false;
  config.final_norm = false;
  return config;
}

std::vector<ModelConfig> KindsOf(const ModelConfig& config) {
  ModelConfig softmax = config;
  softmax.attention = AttentionKind::kSoftmax;
  return {config, softmax, Unusual(config)};
}

Tensor RisingTimes(int64_t rows) {
  std::vector<int64_t> times(rows);
  for (int64_t row = 0; row < rows; ++row) times[row] = row * row * row;
  return Tensor::Of(times);
}

// Gives the layers that start at zero something to do. Much larger weights would make the model so
// sensitive that rounding them alone moved its gradients by a tenth.
void Perturb(Module& module) {
  for (const auto& [name, weight] : module.Weights())
    weight.AddFrom(RandomNormal(weight.shape(), 0.02));
}

TEST(ObjectiveTest, Gradients) {
  ModelConfig softmax = Small();
  softmax.attention = AttentionKind::kSoftmax;
  softmax.cosine = 0;
  softmax.time_anchor = std::nullopt;
  const std::vector<std::pair<ModelConfig, LossConfig>> settings = {
      {Small(), {.top_window = 3, .top_shares_head = false, .exclude_seen = Toggle::kOn}},
      {softmax, {.top_window = 3, .top_shares_head = true}},
      {Small(), {.top_weight = 0}},
      {Unusual(Small()), {.top_window = 3, .smoothing = 0.2}}};
  const Jagged items = RandomIds({5, 0, 3}, kItems, 2);
  const Jagged future = RandomIds({7, 0, 3}, kItems, 1);
  const Tensor times = RisingTimes(10);
  const Tensor weights = Tensor::Full({10}, 0.125, DType::kF32);
  for (const auto& [model_config, loss_config] : settings) {
    Recommender model(model_config, kItems);
    Objective objective(model, loss_config);
    EXPECT_THAT(
        GradCheckModule(
            objective,
            [&] { return objective({EventsOf(items, times), future, {}, weights}, {}).Total(); },
            {}, {.most_elements = 16}),
        Passes());
  }
}

TEST(ObjectiveTest, SmoothingSpreadsTheTargetOverAllItems) {
  Recommender model(Small(), kItems);
  const Jagged items = RandomIds({5, 3}, kItems);
  const Jagged next = RandomIds({5, 3}, kItems);
  Batch batch = {EventsOf(items, RisingTimes(8)), next, {}, Tensor::Full({8}, 0.125, DType::kF32)};
  const Tensor log_p = LogSoftmax(
      ApplyLinear(model.Queries(model.Encode(batch.events).values()), model.items().Outputs()) *
      model.score_scale());
  const Tensor expected = -(0.7 * Mean(GatherColumns(log_p, next.values())) + 0.3 * Mean(log_p));
  const Objective objective(model, {.top_weight = 0, .smoothing = 0.3});
  EXPECT_THAT(objective(batch, {}).Total(), IsNear(expected, 1e-5));

  // A sample that is sure to hold every item stands for them exactly.
  std::vector<int32_t> all(kItems + 1, -1);
  std::iota(all.begin(), all.end() - 1, 0);
  batch.negatives = Tensor::Of(all);
  batch.log_q = Tensor::Zeros({kItems + 1}, DType::kF32);
  EXPECT_THAT(objective(batch, model.items().table()).Total(), IsNear(expected, 1e-5));
}

TEST(ObjectiveTest, NamesItsLosses) {
  Recommender model(Small(), kItems);
  const Batch batch = {EventsOf(RandomIds({3}, kItems), RisingTimes(3)),
                       RandomIds({4}, kItems),
                       {},
                       Tensor::Full({3}, 1, DType::kF32)};
  const auto names = [&](const LossConfig& config) {
    std::vector<std::string> all;
    for (const NamedLoss& loss : Objective(model, config)(batch, {}).terms)
      all.push_back(loss.name);
    return all;
  };
  EXPECT_THAT(names({.top_window = 2}), ElementsAre("next_item"));
  EXPECT_THAT(names({.top_window = 2, .top_shares_head = false, .smoothing = 0.1}),
              ElementsAre("next_item", "smoothing"));
}

TEST(RecommenderConfigTest, TheTimeBiasAloneReadsTimes) {
  ModelConfig config = Unusual(Small());
  config.time_anchor = TimeAnchor::kRequest;
  const Jagged items = RandomIds({4}, kItems);
  for (const RelativeBias bias : {RelativeBias::kPosition, RelativeBias::kTime}) {
    config.bias = bias;
    const Recommender model(config, kItems);
    const auto asked_at = [&](int64_t time) {
      return model.Encode(EventsOf(items, RisingTimes(4), Tensor::Of<int64_t>({time}))).values();
    };
    EXPECT_THAT(asked_at(30).Rows(0, 3), IsIdenticalTo(asked_at(9000).Rows(0, 3)));
    EXPECT_EQ(asked_at(30).ToVector<float>() == asked_at(9000).ToVector<float>(),
              bias == RelativeBias::kPosition);
  }
}

TEST(RecommenderConfigTest, RefusesTheAnchorThatShowsTheFuture) {
  EXPECT_THAT([] { return Recommender({.time_anchor = TimeAnchor::kLast}, kItems); },
              Fails("would show each row the events that it must predict"));
}

// The states of a batch, with the event in row `changed` replaced by another, at another time.
Tensor StatesWithAChange(const Recommender& model, const Jagged& items, int64_t changed) {
  std::vector<int32_t> ids = items.values().ToVector<int32_t>();
  std::vector<int64_t> times = RisingTimes(std::ssize(ids)).ToVector<int64_t>();
  if (changed >= 0) {
    ids[changed] = (ids[changed] + 1) % kItems;
    times[changed] += 1'000'000;
  }
  return model.Encode(EventsOf(items.With(Tensor::Of(ids)), Tensor::Of(times))).values();
}

REEL_TEST_ON_EACH_DEVICE(RecommenderTest);

TEST_P(RecommenderTest, ChangingALaterEventChangesNoEarlierStateAndNoOtherUser) {
  Context context({.device = GetParam(),
                   .precision = GetParam().is_cuda() ? DType::kBF16 : DType::kF32,
                   .check_memory = true});
  const ContextScope scope(context);
  for (const ModelConfig& config : KindsOf({.dim = 16, .blocks = 2, .max_len = 100})) {
    Recommender model(config, kItems);
    Perturb(model);
    const Jagged items = RandomIds({9, 100, 30}, kItems, 5);
    const Tensor before = StatesWithAChange(model, items, -1);
    for (const int64_t row : {9, 10, 64, 108}) {
      const Tensor after = StatesWithAChange(model, items, row);
      EXPECT_THAT(after.Rows(0, row), IsIdenticalTo(before.Rows(0, row)));
      EXPECT_THAT(after.Rows(109, 139), IsIdenticalTo(before.Rows(109, 139)));
      EXPECT_THAT(after.Rows(108, 109), Not(IsIdenticalTo(before.Rows(108, 109))));
    }
  }
}

// The loss and each parameter's gradient, with dropout on.
TensorMap LossAndGradients(const ContextOptions& options, const ModelConfig& config) {
  Context context(options);
  const ContextScope scope(context);
  Recommender model(config, 101);
  Objective objective(model, {.top_window = 4,
                              .top_shares_head = false,
                              .exclude_seen = Toggle::kOn,
                              .smoothing = config.final_norm ? 0 : 0.2});
  Perturb(objective);
  const Jagged items = RandomIds({80, 3, 0, 41}, 101, 20);
  const Jagged future = RandomIds({83, 3, 0, 42}, 101);
  const NoiseScope noise(1);
  Tape tape;
  TensorMap results = objective.Weights();
  for (const auto& [name, weight] : results) tape.Watch(weight);
  const Tensor loss =
      objective(
          {EventsOf(items, RisingTimes(144)), future, {}, Tensor::Full({144}, 0.01, DType::kF32)},
          {})
          .Total();
  tape.Backward(loss);
  for (auto& [name, tensor] : results) tensor = tape.GradientOf(tensor).To(Device::Cpu());
  results["loss"] = loss.To(Device::Cpu());
  return results;
}

TEST(ObjectiveCudaTest, MatchesTheCpu) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  for (const ModelConfig& config :
       KindsOf({.dim = 32, .blocks = 2, .max_len = 80, .cosine = 0.2})) {
    const TensorMap expected = LossAndGradients({}, config);
    // Rounding compounds over some fifty ops in each direction.
    for (const auto& [precision, tolerance] :
         {std::pair{DType::kF32, 1e-4}, {DType::kBF16, 0.05}}) {
      for (const auto& [name, actual] : LossAndGradients(
               {.device = Device::Cuda(), .precision = precision, .check_memory = true}, config)) {
        // Rounding moves some inputs of a ReLU across 0, where its slope jumps.
        if (precision == DType::kBF16 && name.find("plain_ffn.first") != std::string::npos)
          continue;
        EXPECT_THAT(actual, IsNear(expected.at(name), tolerance)) << name << " in " << precision;
      }
    }
  }
}

class Doubling : public Branch {
 public:
  Jagged Forward(const Jagged& x) const override { return x + x; }

 private:
  void Declare(Members& members) override { members.Add("unused", unused_); }

  Tensor unused_ = RandomNormal({1});
};

TEST(BranchTest, BlocksAreMadeByNameFromTheFactories) {
  ModelConfig config = Small();
  config.branches = {"double", "ffn", "double"};
  EXPECT_THAT([&] { Recommender(config, kItems); },
              Fails("no branch is named \"double\"; there are attention, conv, ffn, filter"));
  BranchFactories factories = BuiltInBranches();
  factories["double"] = [](const ModelConfig&) { return std::make_unique<Doubling>(); };
  const TensorMap weights = Recommender(config, kItems, factories).Weights();
  EXPECT_TRUE(weights.contains("blocks.0.double.unused"));
  EXPECT_TRUE(weights.contains("blocks.1.double_2.unused"));
  EXPECT_FALSE(weights.contains("blocks.0.attention.uvqk.weight"));
}

}  // namespace
}  // namespace reel
