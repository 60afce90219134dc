// A user's own branches and loss terms, through all that a run does.
#include "reel/serve/streams.h"
#include "reel/tests/models/own_parts.h"
#include "reel/tests/train/training.h"
#include "reel/train/run.h"
#include "reel/train/sweep.h"

namespace reel {
namespace {

// A layer that the result does not depend on.
class Forgetful : public RowwiseBranch {
 public:
  explicit Forgetful(const ModelConfig& model) : lost_({.in = model.dim, .out = model.dim}) {}

  Jagged Forward(const Jagged& x) const override { return x + lost_(x).Detach(); }

 private:
  void Declare(Members& members) override { members.Add("lost", lost_); }

  Linear lost_;
};

// It only keeps a constant.
class Keeper : public RowwiseBranch {
 public:
  explicit Keeper(Tensor constant) : constant_(std::move(constant)) {}

  Jagged Forward(const Jagged& x) const override { return x; }

 private:
  void Declare(Members& members) override { members.AddFrozen("constant", constant_); }

  Tensor constant_;
};

TrainOptions WithOwnParts() {
  TrainOptions options;
  options.branches["experts"] = BranchOf<Experts>();
  options.branches["rotary"] = BranchOf<Rotary>();
  options.branches["forgetful"] = BranchOf<Forgetful>();
  options.losses["pull"] = LossOf<Pull>();
  return options;
}

class PartsTest : public TrainingTest {
 protected:
  absl::StatusOr<RunConfig> Read(const std::vector<std::string>& overrides = {}) const {
    const std::string path = directory_.Write("own.yaml", R"(
model:
  {dim: 16, blocks: 1, max_len: 12, branches: [rotary, experts],
   experts: {count: 3, balance: 1.0e-5, notes: ["a: b", "007"]}}
loss: {terms: [next_item, pull], pull: {weight: 0.5}}
train: {epochs: 2, batch_tokens: 256, lr: 0.01, eval_every: 1}
)");
    std::vector<std::string> all = {"device=" + GetParam().ToString(),
                                    "output=" + directory_.Path("run")};
    all.insert(all.end(), overrides.begin(), overrides.end());
    return ReadRunConfig(path, all, options_.branches, options_.losses);
  }

  absl::StatusOr<TrainResult> TrainWith(const std::vector<std::string>& overrides) const {
    return TrainWithoutTest(Must(Read(overrides)), SmallLog(), options_);
  }

  std::string WriteLog() const {
    std::ostringstream text;
    WriteSyntheticLog({.users = 60, .items = 40, .min_len = 4, .max_len = 20}, text);
    return directory_.Write("log.csv", text.str());
  }

  ScratchDirectory directory_;
  TrainOptions options_ = WithOwnParts();
};

INSTANTIATE_TEST_SUITE_P(, PartsTest, ::testing::Values(Device::Cpu(), Device::Cuda()),
                         OnEachDevice::NameOf);

TEST_P(PartsTest, TheirKeysAreAsStrictAsAny) {
  EXPECT_THAT(Outcome(Read({"model.experts.cuont=2"})),
              HasSubstr("did you mean model.experts.count?"));
  EXPECT_THAT(Outcome(Read({"model.experts.count=99"})),
              HasSubstr("must be an integer from 1 to 64"));
  EXPECT_THAT(Outcome(Read({"model.experts.count=1"})), HasSubstr("but each row takes two"));
  EXPECT_THAT(Outcome(Read({"loss.terms=push"})),
              HasSubstr("the only terms are next_item, per_event, pull"));
  EXPECT_THAT(Outcome(Read({"loss.terms=per_event"})), HasSubstr("needs loss.softmax=full"));
  EXPECT_THAT(Outcome(ReadRunConfig(directory_.Path("own.yaml"))), HasSubstr("unknown key"));
  for (const std::string name : {"dim", "time", "a.b"}) {
    options_ = WithOwnParts();
    options_.branches[name] = BranchOf<Experts>();
    EXPECT_THAT([&] { Read().IgnoreError(); }, Fails("model." + name + " is taken or has a dot"));
  }
}

TEST_P(PartsTest, TheModelFileKeepsABranchsKeysEvenWithoutItsCode) {
  const std::string path = directory_.Path("model");
  ASSERT_EQ(Outcome(WriteModelFile(path, Must(TrainWith({})).model)), "OK");
  ASSERT_EQ(Outcome(WriteModelFile(path, Must(ReadModelFile(path)))), "OK");
  EXPECT_THAT(Outcome(Model::Load(path)), HasSubstr("no branch is named"));

  const Model model = Must(Model::Load(
      path, {.device = GetParam(), .precision = DType::kF32, .branches = options_.branches}));
  const OwnKeys none;
  const auto& keys = model.config().parts.Of("experts", none).As<Experts::Config>();
  EXPECT_EQ(keys.count, 3);
  EXPECT_EQ(keys.balance, 1e-5);
  EXPECT_THAT(keys.notes, ElementsAre("a: b", "007"));

  StreamPool pool(model, {.slots = 1});
  EXPECT_TRUE(pool.incremental());
  const Stream stream = Must(pool.Open());
  Request request;
  for (int32_t item = 0; item < 5; ++item) {
    pool.Append(stream, request.history.emplace_back(model.items()[item]),
                request.times.emplace_back(100 * item));
    EXPECT_NEAR(pool.Recommend(stream, 1).items[0].score, model.Answer(request, 1).items[0].score,
                1e-3);
  }

  options_.branches["experts"] = BranchOf<Rotary>();
  EXPECT_THAT(Outcome(Model::Load(path, {.branches = options_.branches})),
              HasSubstr("sets model.experts.balance, but no part of this program has that key"));
}

TEST_P(PartsTest, ARunResumesToTheSameBitsAndOnlyWithTheSameKeys) {
  const std::string log = "data.path=" + WriteLog();
  const auto run = [&](const std::vector<std::string>& overrides, int steps) {
    RunOptions options = {.if_exists = IfExists::kResume, .train = options_};
    options.train.should_stop = [&] { return --steps == 0; };
    return Outcome(TrainRun(Must(Read(overrides)), options));
  };
  ASSERT_EQ(run({log, "output=" + directory_.Path("whole")}, -1), "OK");
  ASSERT_THAT(run({log}, 2), HasSubstr("stopped"));
  EXPECT_THAT(run({log, "loss.pull.weight=2"}, -1),
              HasSubstr("loss.pull.weight was 0.5 and is now 2"));
  EXPECT_THAT(run({log, "train.groups.a.match=norm"}, -1),
              HasSubstr("train.groups.a.match was absent"));
  ASSERT_EQ(run({log}, -1), "OK");
  const auto weights = [&](const char* name) {
    return Must(ReadModelFile(ModelPathOf(directory_.Path(name)))).weights;
  };
  ExpectSame(weights("whole"), weights("run"));
  EXPECT_FALSE(weights("run").contains("loss.pull.head.weight"));
  EXPECT_THAT(Contents(directory_.Path("run/config.yaml")),
              AllOf(HasSubstr("count: 3"), Not(HasSubstr("per_event"))));
  EXPECT_EQ(Outcome(EvaluateRun(directory_.Path("run"), {}, options_.branches)), "OK");

  std::filesystem::remove(directory_.Path("run/checkpoint.safetensors"));
  EXPECT_EQ(run({log}, -1), "OK");
  const std::string warm = "train.init_from=" + directory_.Path("run");
  const std::string next = "output=" + directory_.Path("next");
  EXPECT_THAT(run({log, warm, next, "model.experts.count=4"}, -1),
              HasSubstr("model.experts.count was 3"));
  EXPECT_EQ(run({log, warm, next, "model.experts.balance=0"}, -1), "OK");
}

TEST_P(PartsTest, TheirKeysAreSweptAndTheSweepResumes) {
  ASSERT_EQ(Outcome(Read()), "OK");
  const SearchSpace space = Must(ReadSearchSpace(
      directory_.Path("own.yaml"),
      {"data.path=" + WriteLog(), "output=" + directory_.Path("sweep"),
       "device=" + GetParam().ToString(), "sweep.grid.model.experts.count=2,5", "sweep.draws=1",
       "sweep.random.loss.pull.weight.from=1", "sweep.random.loss.pull.weight.to=2"},
      options_.branches, options_.losses));
  int recalled = 0;
  SweepOptions options = {.if_exists = IfExists::kResume, .train = options_};
  options.on_run = [&](const TrialResult& result, bool from_before) {
    EXPECT_EQ(Outcome(result.failure), "OK");
    recalled += from_before ? 1 : 0;
  };
  for (const int expected : {0, 2}) {
    EXPECT_EQ(Must(RunSweep(space, options)).size(), 2);
    EXPECT_EQ(recalled, expected);
  }
}

TEST_P(PartsTest, TermsJoinOrReplaceTheLossOnAnyKindOfBatch) {
  const auto first_loss = [&](std::vector<std::string> overrides, const Log& log) {
    overrides.insert(overrides.end(),
                     {"train.lr=0", "train.epochs=1", "model.dropout=0", "precision=f32",
                      "model.repeats=false", "loss.top.weight=0"});
    return Must(TrainWithoutTest(Must(Read(overrides)), log, options_))
        .report.curves.loss.front()
        .loss;
  };
  for (const Log& log : {SmallLog(), ShopLog()}) {
    for (const std::string softmax : {"loss.softmax=full", "loss.negatives.count=9"}) {
      const double usual = first_loss({softmax, "loss.terms=next_item"}, log);
      const double own = first_loss({softmax, "loss.terms=pull"}, log);
      EXPECT_GT(own, 0.1);
      EXPECT_NEAR(first_loss({softmax}, log), usual + own, 1e-3);
      // Each row takes two of two experts, so the balance is 1.
      const std::string both = "model.experts.count=2";
      EXPECT_NEAR(first_loss({softmax, both, "model.experts.balance=3"}, log),
                  first_loss({softmax, both}, log) + 3, 1e-3);
    }
  }
}

TEST_P(PartsTest, NegativesForEachEventLearnAboutAsWellAsAllItems) {
  const auto score = [&](const std::string& terms) {
    const TrainResult result =
        Must(TrainWith({terms, "model.branches=conv", "loss.softmax=full", "train.epochs=8",
                        "loss.per_event.negatives=16", "loss.top.weight=0"}));
    return result.report.curves.Best()->metrics.Deciding().value;
  };
  EXPECT_GT(score("loss.terms=per_event"), 0.8 * score("loss.terms=next_item"));
}

TEST_P(PartsTest, RecomputingChangesNothingEvenWithDropoutAndAddedLosses) {
  std::vector<std::string> overrides = {"model.branches=conv,attention,experts,ffn",
                                        "model.experts.balance=1", "precision=f32",
                                        "train.epochs=1"};
  const TrainResult kept = Must(TrainWith(overrides));
  overrides.emplace_back("train.recompute=true");
  ExpectSameWeights(kept, Must(TrainWith(overrides)));
}

TEST_P(PartsTest, AConstantIsStoredOrRefusedAtOnce) {
  options_.branches["ids"] = [](const ModelConfig&) {
    return std::make_unique<Keeper>(Tensor::Of<int32_t>({1, 0}));
  };
  options_.branches["mask"] = [](const ModelConfig&) {
    return std::make_unique<Keeper>(
        Tensor::Full({2}, -std::numeric_limits<double>::infinity(), DType::kF32));
  };
  const TrainResult result = Must(Train(Must(Read({"model.branches=ids"})), SmallLog(), options_));
  EXPECT_THAT(result.model.weights.at("blocks.0.ids.constant").ToVector<int32_t>(),
              ElementsAre(1, 0));
  EXPECT_THAT(Outcome(TrainWith({"model.branches=mask"})),
              HasSubstr("the constant blocks.0.mask.constant"));
}

TEST_P(PartsTest, ARunOfFormat1GoesOnWithUnreachedParametersAndSpareMoments) {
  const RunConfig config =
      AsInFormat1(Must(Read({"model.branches=forgetful", "train.batch_tokens=24"})));
  Checkpoint checkpoint;
  TrainOptions stopping = options_;
  stopping.should_stop = [] { return true; };
  stopping.on_checkpoint = [&](const Checkpoint& latest) {
    checkpoint = latest;
    return absl::OkStatus();
  };
  ASSERT_THAT(Outcome(Train(config, SmallLog(), stopping)), HasSubstr("stopped after step 1"));
  options_.resume = &checkpoint;
  EXPECT_THAT(Outcome(Train(config, SmallLog(), options_)), HasSubstr("no gradient has reached"));
  checkpoint.began_in_format_1 = true;
  checkpoint.optimizer["means.model.second_name"] = Tensor::Zeros({2}, DType::kF32, Device::Cpu());
  EXPECT_EQ(Outcome(Train(config, SmallLog(), options_)), "OK");
}

TEST_P(PartsTest, AParameterWithoutAGradientIsRefusedUnlessItIsFrozen) {
  for (const std::string recompute : {"train.recompute=false", "train.recompute=true"}) {
    EXPECT_THAT(Outcome(TrainWith({"model.branches=ffn,forgetful", recompute})),
                AllOf(HasSubstr("no gradient has reached"),
                      HasSubstr("blocks.0.forgetful.lost.weight"), Not(HasSubstr("ffn"))));
  }
  EXPECT_THAT(Outcome(TrainWith({"model.branches=forgetful", "train.batch_tokens=12"})),
              HasSubstr("in 16 steps"));
  EXPECT_EQ(Outcome(TrainWith({"model.branches=forgetful", "train.freeze=blocks.*.forgetful"})),
            "OK");
}

}  // namespace
}  // namespace reel
