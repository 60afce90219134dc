// CTest starts these under mpirun. They hold for any number of ranks.
#include "reel/comm/ranks.h"

#include "reel/models/objective.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/tests/clicks.h"
#include "reel/tests/shelves.h"
#include "reel/tests/train/training.h"
#include "reel/train/eval/evaluate.h"
#include "reel/train/report/metrics_json.h"
#include "reel/train/step.h"

namespace reel {
namespace {

class RanksTest : public TrainingTest {
 public:
  static void SetUpTestSuite() { ranks = Must(Ranks::Join()); }
  static void TearDownTestSuite() { ranks = {}; }

 protected:
  void SetUp() override {
    if (!ranks.joined()) GTEST_SKIP() << "It needs mpirun";
    TrainingTest::SetUp();
    if (IsSkipped()) return;
    const std::string connected = Outcome(ranks.Connect(GetParam()));
    if (connected.find("this build of Reel lacks") != std::string::npos) GTEST_SKIP() << connected;
    ASSERT_EQ(connected, "OK");
  }

  static void ExpectSameOnAllRanks(const TensorMap& tensors) {
    for (const auto& [name, tensor] : tensors) {
      const Tensor mine = tensor.To(Device::Cpu()).Reshape({tensor.size()});
      EXPECT_THAT(ranks.Gather(mine).Rows(0, mine.size()), IsIdenticalTo(mine)) << name;
    }
  }

  static inline Ranks ranks;
};

INSTANTIATE_TEST_SUITE_P(, RanksTest, ::testing::Values(Device::Cpu(), Device::Cuda()),
                         OnEachDevice::NameOf);

// The loss and the dense gradients of a step on `batches`, and what it makes of the item table. One
// process takes them as a single batch.
TensorMap Step(const Log& log, const RunConfig& config, const std::vector<BatchPlan>& batches,
               const Ranks& ranks) {
  Context context({.device = CurrentDevice(), .seed = 1, .check_memory = true});
  const ContextScope scope(context);
  Recommender model(config.model, log.items().size());
  Objective objective(model, config.loss);
  std::vector<Parameter> dense = objective.Parameters();
  std::optional<RowAdamW> items;
  StepShare share = {.tokens = TokensIn(batches)};
  if (config.negatives.count > 0) {
    std::erase_if(dense, [](const Parameter& parameter) { return parameter.is_table; });
    // With so large an epsilon, a row moves in proportion to its gradient.
    items.emplace(model.items().table(), AdamWOptions{.epsilon = 100});
    share.negatives = NegativeSampler(Split(log), config.negatives).Draw(batches, Random(1));
  }
  BatchPlan mine;
  for (int rank = 0; rank < std::ssize(batches); ++rank) {
    if (!ranks.joined() || rank == ranks.rank())
      mine.insert(mine.end(), batches[rank].begin(), batches[rank].end());
  }
  const Batcher batcher(Split(log), {12, 256, config.loss.window(), config.negatives.count});
  const Tensor before = Scale(model.items().table(), -1);

  AdamW optimizer(dense, {});
  TrainingStep step(objective, optimizer, {.items = items ? &*items : nullptr, .ranks = ranks});
  step.Queue({batcher.Pack(mine, share), Tensor::Of<float>({100}, Device::Cpu()),
              Tensor::Of<int64_t>({1}, Device::Cpu())});
  TensorMap results = {{"loss", Tensor::Of(step.TakeLosses())}};
  for (const Tensor& gradients : optimizer.Gradients())
    results["gradients " + std::to_string(results.size())] = gradients;
  if (items) results["rows"] = before + model.items().table();
  for (auto& [name, tensor] : results) tensor = tensor.To(Device::Cpu());
  return results;
}

TEST_P(RanksTest, TheirGradientIsThatOfOneProcessOnTheJoinedBatch) {
  const Log log = GenerateLog({.users = 40, .items = 300, .min_len = 16, .max_len = 25});
  for (RunConfig config : {Config(1), SampledConfig(1)}) {
    config.model.dropout = 0;
    config.loss.exclude_seen = Toggle::kOn;
    // Each rank's batch is empty in turn, and at last none is.
    for (int idle = ranks.size() == 1 ? 1 : 0; idle <= ranks.size(); ++idle) {
      std::vector<BatchPlan> batches(ranks.size());
      for (int rank = 0; rank < ranks.size(); ++rank) {
        for (int crop = 0; rank != idle && crop <= rank + 1; ++crop)
          batches[rank].push_back({rank + 3 * crop, crop, 12 - rank - crop});
      }
      const TensorMap together = Step(log, config, batches, ranks);
      ExpectSameOnAllRanks(together);
      for (const auto& [name, alone] : Step(log, config, batches, Ranks()))
        EXPECT_THAT(together.at(name), IsNear(alone, 1e-5)) << name << ", without rank " << idle;
    }
  }
}

TEST_P(RanksTest, ResumingIsExactWhicheverRankAsksToStop) {
  RunConfig shop = Config(2);
  shop.train.batch_tokens = 64;
  shop.train.refit = true;
  for (const RunConfig& config : {Config(3), SampledConfig(3), shop}) {
    const Log log = config.train.refit ? ShopLog() : SmallLog();
    const TrainResult unbroken = Must(Train(config, log, {.ranks = ranks}));
    ExpectSameOnAllRanks(unbroken.model.weights);
    EXPECT_EQ(unbroken.report.ranks, ranks.size());
    if (ranks.size() == 1) ExpectSameWeights(unbroken, Must(Train(config, log)));

    const ScratchDirectory directory;
    const std::string path = ranks.Gather(directory.Path("checkpoint")).front();
    const auto save = [&](const Checkpoint& latest) {
      EXPECT_TRUE(ranks.leads());
      return WriteCheckpoint(path, latest);
    };
    absl::StatusOr<TrainResult> result = absl::CancelledError();
    int runs = 0;
    for (; absl::IsCancelled(result.status()); ++runs) {
      const absl::StatusOr<Checkpoint> checkpoint = ReadCheckpoint(path);
      int steps = 0;
      result =
          Train(config, log,
                {.on_checkpoint = save,
                 .should_stop = [&] { return ++steps == 2 && runs % ranks.size() == ranks.rank(); },
                 .resume = checkpoint.ok() ? &*checkpoint : nullptr,
                 .ranks = ranks});
    }
    EXPECT_GT(runs, 2);
    ExpectSameWeights(unbroken, Must(result));
    EXPECT_EQ(result->report.curves, unbroken.report.curves);
  }
}

TEST_P(RanksTest, AllLearnTheSameOfFeatures) {
  for (const RunConfig& config : {Config(2), SampledConfig(2)}) {
    const TrainResult trained = Must(Train(config, Shelves::Whole(), {.ranks = ranks}));
    ExpectSameOnAllRanks(trained.model.weights);
    EXPECT_THAT(trained.model.weights.at("users.tokens").ToVector<float>(), Not(Each(0)));
  }
  if (ranks.size() == 1) return;
  EXPECT_THAT(
      Outcome(Train(Config(2), Shelves::Visits().WithItemTable(Shelves::Items(ranks.rank())),
                    {.ranks = ranks})),
      HasSubstr("do not have the same log"));
}

TEST_P(RanksTest, AllLearnAndScoreTheSameOfLabels) {
  RunConfig config = Config(2);
  config.model.rank.labels = Clicks::Conditions();
  config.split.horizon = 3;
  const Log log = Clicks::Events();
  const TrainResult trained = Must(Train(config, log, {.ranks = ranks}));
  ExpectSameOnAllRanks(trained.model.weights);
  const Model model = Must(Model::From(trained.model, {.device = GetParam()}));
  const Evaluation alone = Evaluate(model, Must(SplitFor(config, log)), config.cutoffs);
  for (const char* metric : {"liked/log_loss", "bought/log_loss"})
    EXPECT_NEAR(trained.report.evaluation.test[metric], alone.test[metric], 1e-4);
}

TEST_P(RanksTest, ASplitEvaluationIsTheWholeOne) {
  for (const Log& log : {SmallLog(), ShopLog().WithSortedVisits()}) {
    const TrainResult trained = Must(Train(Config(2), log, {.ranks = ranks}));
    const Model model = Must(Model::From(trained.model, {.device = GetParam()}));
    const Evaluation alone = Evaluate(model, Must(SplitFor(Config(2), log)), Config(2).cutoffs);
    EXPECT_EQ(ToJson(trained.report.evaluation), ToJson(alone));
    EXPECT_EQ(trained.report.curves.validation.back().metrics, alone.validation);
  }
}

TEST_P(RanksTest, AnErrorOnOneIsAnErrorOnAll) {
  const bool last = ranks.rank() == ranks.size() - 1;
  const std::string place =
      ranks.size() > 1 ? "rank " + std::to_string(ranks.size() - 1) + ": " : "";
  const auto fail = [&](const TrainingProgress& progress) {
    return last && progress.epoch == 2 ? absl::DataLossError("the disk is full") : absl::OkStatus();
  };
  EXPECT_EQ(Train(Config(3), SmallLog(), {.on_progress = fail, .ranks = ranks}).status(),
            absl::DataLossError(place + "the disk is full"));
  if (ranks.size() == 1) return;
  EXPECT_THAT(Outcome(Train(Config(last ? 2 : 3), SmallLog(), {.ranks = ranks})),
              HasSubstr("do not have the same config"));
  EXPECT_THAT(Outcome(Train(Config(2), GenerateLog({.seed = last ? 1 : 2}), {.ranks = ranks})),
              HasSubstr("do not have the same log"));
}

}  // namespace
}  // namespace reel
