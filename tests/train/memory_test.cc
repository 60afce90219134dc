// The estimate of a run's memory, against what the run takes.
#include "reel/train/memory.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "reel/core/internal/cuda_context.h"
#include "reel/tests/train/training.h"

namespace reel {
namespace {

// What a run of `config` holds at its peak, over what it expected to.
double TakenOverExpected(const RunConfig& config, const Log& log) {
  int64_t expected = 0;
  int64_t taken = 0;
  const auto on_start = [&](const TrainingStart& start) {
    expected = start.expected_bytes;
    return absl::OkStatus();
  };
  // The allocator has given nothing back by the end. A context's own memory is there before the
  // estimate is checked.
  const auto on_checkpoint = [&](const Checkpoint& /*checkpoint*/) {
    const Context& context = Context::Current();
    taken = context.bytes_in_use() + context.bytes_cached() -
            (context.device().is_cuda() ? internal::CudaContext::kBlasWorkspaceBytes : 0);
    return absl::OkStatus();
  };
  Must(TrainWithoutTest(config, log, {.on_start = on_start, .on_checkpoint = on_checkpoint}));
  return static_cast<double>(taken) / static_cast<double>(expected);
}

class MemoryTest : public TrainingTest {
 protected:
  // Trains with `keys`, which have spaces between, in each precision of the device.
  static void ExpectEstimateHolds(const Log& log, const std::string& keys) {
    // A graph would hold the same blocks, in a pool that the context does not count.
    const std::string usual = absl::StrCat(
        "threads=1 train.graph=false train.epochs=1 evaluation.validation_users=4 model.dim=32 "
        "model.max_len=32 model.ffn=2 model.time.anchor=none train.batch_tokens=",
        Rows(), " device=", GetParam().ToString());
    for (const char* precision : {"f32", "bf16"}) {
      const std::string all = absl::StrCat(usual, " precision=", precision, " ", keys);
      const double share =
          TakenOverExpected(Must(ReadRunConfig("", absl::StrSplit(all, ' '))), log);
      RecordProperty(absl::StrCat(precision, " ", keys), absl::StrCat(share));
      EXPECT_GE(share, internal::kLeastShareOfEstimate) << all;
      EXPECT_LE(share, 1.6) << all;
      if (!GetParam().is_cuda()) break;
    }
  }

  // Enough for a GPU's fixed scratch memory not to matter, and few enough for the CPU to be quick.
  static int64_t Rows() { return GetParam().is_cuda() ? 131'072 : 512; }

  static Log TwoBatches(int64_t rows, int64_t items) {
    return GenerateLog({.users = 2 * rows / 32, .items = items, .min_len = 35, .max_len = 35});
  }
};

INSTANTIATE_TEST_SUITE_P(, MemoryTest, ::testing::Values(Device::Cpu(), Device::Cuda()),
                         OnEachDevice::NameOf);

TEST_P(MemoryTest, TheEstimateHoldsForVisitsAndRepeats) {
  const Log log = ShopLog(static_cast<int>(Rows()) / 2);
  for (const char* keys :
       {"model.repeats=true model.prior=0.5", "model.repeats=false", "loss.negatives.count=20"})
    ExpectEstimateHolds(log, keys);
}

TEST_P(MemoryTest, ABranchAnswersForItselfBeforeAnyIsBuilt) {
  TrainOptions options;
  options.branches["vast"].footprint = [](const ModelConfig& /*config*/, DType /*precision*/) {
    return Footprint{.squares = 1e12};
  };
  RunConfig config = Config(1);
  config.model.branches = {"vast"};
  EXPECT_THAT(Outcome(Train(config, SmallLog(), options)), HasSubstr("for the layers' weights"));
}

TEST_P(MemoryTest, TheEstimateHoldsForEachBranch) {
  const Log log = TwoBatches(Rows(), 40);
  for (const auto& [name, factory] : BuiltInBranches()) {
    for (const char* keys :
         {"model.blocks=1 model.dim=128", "model.blocks=6 model.dim=64 model.dropout=0 model.ffn=4",
          "model.blocks=3 model.dim=50 model.conv.width=8 model.attention=softmax",
          "model.blocks=3 model.dim=160 model.conv.kernels=static model.bias=position"})
      ExpectEstimateHolds(log, absl::StrCat("model.branches=", name, " ", keys));
  }
}

TEST_P(MemoryTest, TheEstimateHoldsForWholeModelsAndLosses) {
  const Log log = TwoBatches(Rows(), 2000);
  for (const char* keys :
       {"model.blocks=3 model.time.anchor=previous", "model.blocks=0",
        "model.blocks=0 model.cosine=0 model.final_norm=false loss.exclude_seen=false",
        "model.blocks=6 train.recompute=true", "train.accumulate=2 loss.negatives.count=512",
        "loss.top.head=own loss.smoothing=0.1", "loss.negatives.count=512",
        "loss.negatives.count=4096 loss.top.weight=0",
        "loss.negatives.count=64 loss.top.window=64"})
    ExpectEstimateHolds(log, absl::StrCat("model.dim=128 ", keys));
}

TEST_P(MemoryTest, TheEstimateHoldsWhereTheItemsTakeMost) {
  const int64_t items = GetParam().is_cuda() ? 1'000'000 : 20'000;
  const Log log = GenerateLog(
      {.events = items, .items = items, .every_item = true, .min_len = 2000, .max_len = 2000});
  for (const char* softmax : {"loss.softmax=full", "loss.negatives.count=64"}) {
    for (const char* cosine : {"model.cosine=0", "model.cosine=0.07"}) {
      ExpectEstimateHolds(log,
                          absl::StrCat("train.batch_tokens=64 train.crops=latest model.max_len=2 "
                                       "model.dim=128 model.blocks=0 ",
                                       softmax, " ", cosine));
    }
  }
}

TEST_P(MemoryTest, TheEstimateHoldsWhereTheWeightsTakeMost) {
  for (const auto& [name, factory] : BuiltInBranches()) {
    ExpectEstimateHolds(
        TwoBatches(32, 40),
        absl::StrCat("train.batch_tokens=32 model.heads=8 model.time.anchor=previous "
                     "model.dim=",
                     GetParam().is_cuda() ? 2048 : 256, " model.branches=", name));
  }
}

}  // namespace
}  // namespace reel
