#pragma once

#include "reel/data/read/synthetic.h"
#include "reel/tests/support.h"
#include "reel/train/trainer.h"

namespace reel {

// Small runs on each device.
class TrainingTest : public OnEachDevice {
 protected:
  static RunConfig Config(int64_t epochs) {
    return {.device = GetParam().ToString(),
            .model = {.dim = 32, .blocks = 1, .max_len = 12, .ffn = 1, .dropout = 0.1},
            .loss = {.top_window = 4, .top_shares_head = false},
            .train = {.epochs = epochs,
                      .batch_tokens = 256,
                      .lr = 1e-2,
                      .eval_every = epochs,
                      .refit = false},
            .cutoffs = {10, 1}};
  }

  static RunConfig SampledConfig(int64_t epochs) {
    RunConfig config = Config(epochs);
    config.negatives = {15, {"uniform", "popularity", "batch"}};
    return config;
  }

  static Log SmallLog() {
    return GenerateLog({.users = 120, .items = 60, .min_len = 2, .max_len = 25});
  }

  // Each user has three favourites among 40 items, and takes them time and again beside others, in
  // visits of one to four lines. `shuffle` changes only the order of a visit's lines.
  static Log ShopLog(int users = 80, uint64_t shuffle = 0) {
    Random random(1);
    Random order(shuffle);
    LogBuilder builder;
    for (int user = 0; user < users; ++user) {
      const std::array favourites = {random.Below(40), random.Below(40), random.Below(40)};
      for (int64_t visit = 0, visits = 2 + random.Below(8); visit < visits; ++visit) {
        std::vector<int64_t> lines(1 + random.Below(4));
        for (int64_t& item : lines)
          item = random.Below(3) == 0 ? random.Below(40) : favourites[random.Below(3)];
        order.Shuffle(std::span(lines));
        for (const int64_t item : lines)
          builder.Add(std::to_string(user), std::to_string(item), {86'400 * visit + user});
      }
    }
    return builder.Build();
  }

  // Trains for up to `steps` more steps, from `checkpoint` if there is one, and leaves the latest
  // there by way of a file.
  static absl::StatusOr<TrainResult> TrainOn(const RunConfig& config, const Log& log,
                                             std::optional<Checkpoint>& checkpoint,
                                             int64_t steps = 1'000'000) {
    const ScratchDirectory directory;
    const std::string path = directory.Path("checkpoint");
    absl::StatusOr<TrainResult> result = Train(
        config, log,
        {.on_checkpoint = [&](const Checkpoint& latest) { return WriteCheckpoint(path, latest); },
         .should_stop = [&] { return --steps <= 0; },
         .resume = checkpoint ? &*checkpoint : nullptr});
    if (std::filesystem::exists(path)) checkpoint = Must(ReadCheckpoint(path));
    return result;
  }

  // Without a graph, and resumed from `checkpoint` after every third step.
  static TrainResult TrainInPieces(RunConfig config, const Log& log,
                                   std::optional<Checkpoint>& checkpoint) {
    config.train.graph = false;
    absl::StatusOr<TrainResult> result = absl::CancelledError();
    while (absl::IsCancelled(result.status())) result = TrainOn(config, log, checkpoint, 3);
    return Must(std::move(result));
  }

  static Checkpoint FinalCheckpoint(const RunConfig& config, const Log& log) {
    std::optional<Checkpoint> checkpoint;
    Must(TrainOn(config, log, checkpoint));
    return checkpoint.value_or(Checkpoint());
  }

  static void ExpectSame(const TensorMap& a, const TensorMap& b) {
    ASSERT_FALSE(a.empty());
    for (const auto& [name, tensor] : a) EXPECT_THAT(b.at(name), IsIdenticalTo(tensor)) << name;
  }

  static void ExpectSameWeights(const TrainResult& a, const TrainResult& b) {
    ExpectSame(a.model.weights, b.model.weights);
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class.
#define REEL_TRAIN_ON_EACH_DEVICE(Suite)                                              \
  class Suite : public TrainingTest {};                                               \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values(Device::Cpu(), Device::Cuda()), \
                           OnEachDevice::NameOf)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace reel
