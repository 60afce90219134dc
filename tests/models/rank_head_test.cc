// What a ranking head's candidates see, in each layout and through each kind of branch.
#include <set>

#include "reel/autograd/grad_check.h"
#include "reel/core/graph.h"
#include "reel/core/internal/handles.h"
#include "reel/data/batcher.h"
#include "reel/models/check_branch.h"
#include "reel/models/label_scorer.h"
#include "reel/models/objective.h"
#include "reel/ops/elementwise/arithmetic.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/reduce/reduce.h"
#include "reel/ops/sequence/sequence.h"
#include "reel/tests/clicks.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// Mixes rows, and knows nothing of candidates.
class Smoothing : public Branch {
 public:
  explicit Smoothing(const ModelConfig& /*config*/) {}
  Jagged Forward(const Jagged& x) const override { return x + GatedScan(Sigmoid(x), Tanh(x)); }

 private:
  void Declare(Members& /*members*/) override {}
};

std::vector<ModelConfig> HeadedConfigs() {
  std::vector<ModelConfig> configs(6, {.dim = 16,
                                       .blocks = 2,
                                       .max_len = 12,
                                       .ffn = 1,
                                       .cosine = 0.5,
                                       .repeats = Toggle::kOff,
                                       .rank = {.labels = Clicks::Conditions()}});
  configs[0].bias = RelativeBias::kTime;
  configs[1].attention = AttentionKind::kSoftmax;
  configs[1].bias = RelativeBias::kTime;
  configs[1].time_anchor = TimeAnchor::kRequest;
  configs[2].branches = {"filter", "plain_attention", "smoothing", "plain_ffn"};
  configs[2].time_anchor = std::nullopt;
  configs[3].visits = true;
  configs[4].rank.layout = configs[5].rank.layout = RankLayout::kLast;
  configs[5].time_anchor = TimeAnchor::kRequest;
  return configs;
}

// A model with large random weights, and one user's events for it.
class Headed {
 public:
  explicit Headed(const ModelConfig& config)
      : log_(Clicks::Events(config.visits ? 2 : 1)),
        model_(config, Clicks::kItems, Factories(), {.events = SpaceOf(log_)}) {
    for (const Parameter& parameter : model_.Parameters())
      parameter.value->CopyFrom(RandomNormal(parameter.value->shape(), 0.25));
    model_.head().Calibrate(std::vector<Calibration>(2));
    const History history = log_.history(log_.users().Find("11").value_or(0));
    for (int64_t event = 0; event < history.size(); ++event)
      events.Add({history.items[event], history.times[event], history.details[event]});
  }

  Recommender& model() { return model_; }
  History history() const {
    History history = events.view();
    history.detail_terms = &log_.arrays().features->details;
    return history;
  }
  // The number of events in so many steps.
  int64_t Place(int64_t steps) const { return model_.config().pace().After(history(), 0, steps); }

  // As in training: the logits of `candidates`, each after so many of the first `steps` steps.
  std::vector<float> Logits(int64_t steps,
                            const std::vector<std::pair<int32_t, int64_t>>& candidates) const {
    EventPacker packer = model_.NewPacker();
    packer.Add(history(), 0, Place(steps));
    Events rows = std::move(packer).Pack(Capacity{20, 2});
    SlatePacker slate = model_.NewSlatePacker();
    for (const auto& [item, after] : candidates) slate.Add(item, after);
    slate.EndSequence();
    Slate packed = std::move(slate).Pack(rows, model_.config().rank.counts_back(), 9);
    const InputBuffer buffer(*internal::Handles().Add(rows, packed));
    return model_.Rank(rows, packed, model_.items())
        .logits.Rows(0, std::ssize(candidates))
        .ToVector<float>();
  }

  Batcher NewBatcher(int64_t reach) const {
    const ModelConfig& config = model_.config();
    return {Split(log_, {.pace = config.pace()}),
            {.max_len = config.max_len,
             .batch_tokens = 24,
             .features = model_.spaces(),
             .candidates = {.labels = Must(Labels::Of(log_, config.rank.labels)),
                            .reach = reach,
                            .at_ends = config.rank.counts_back(),
                            .knows_request = config.time_anchor == TimeAnchor::kRequest}}};
  }

  EventList events;

 private:
  static BranchFactories Factories() {
    BranchFactories factories = BuiltInBranches();
    factories.emplace("smoothing", BranchOf<Smoothing>());
    return factories;
  }
  static FeatureSpace SpaceOf(const Log& log) {
    const EventFeatures& features = *log.arrays().features;
    return FeatureSpace::Fit(
        {features.kinds, features.details, std::vector<int64_t>(features.details.size(), 100)}, {});
  }

  Log log_;
  Recommender model_;
};

REEL_TEST_ON_EACH_DEVICE(RankHeadTest);

TEST_P(RankHeadTest, ACandidateSeesItsHistoryAndItselfAndNothingElse) {
  for (const ModelConfig& config : HeadedConfigs()) {
    Headed user(config);
    const int64_t steps = config.rank.counts_back() ? 3 : 6;
    const int64_t own = user.Place(3);
    // The first is the event that comes next. The others are in front of it, beside it and after
    // it.
    std::vector<std::pair<int32_t, int64_t>> candidates = {
        {user.events.items[own], 3}, {1, std::min<int64_t>(3, 7 - steps)}, {2, 3}, {3, steps}};
    const auto first = [&] {
      const std::vector<float> all = user.Logits(steps, candidates);
      return std::pair(all[0], all[1]);
    };
    const auto other_action = [](Details& details) { details = details % 4 + 1; };
    const auto usual = first();

    other_action(user.events.details[own]);
    EXPECT_EQ(first(), usual) << "its own action";
    for (int64_t event = own + 1; event < user.events.size(); ++event) {
      user.events.items[event] = 7;
      other_action(user.events.details[event]);
      if (event >= user.Place(4)) user.events.times[event] += 100'000;
    }
    EXPECT_EQ(first(), usual) << "later events";
    for (auto& [item, after] : std::span(candidates).subspan(1)) item += 10;
    EXPECT_EQ(first(), usual) << "other candidates";

    auto has_changed = [&, latest = usual]() mutable {
      return std::exchange(latest, first()) != first();
    };
    for (int64_t event = own; event < user.events.size(); ++event)
      user.events.times[event] += 5'000;
    EXPECT_EQ(has_changed(), config.time_anchor == TimeAnchor::kRequest) << "its own time";
    other_action(user.events.details[0]);
    EXPECT_TRUE(has_changed()) << "an earlier action";
    user.events.items[0] = (user.events.items[0] + 1) % Clicks::kItems;
    EXPECT_TRUE(has_changed()) << "an earlier item";
    candidates[0].first = (candidates[0].first + 1) % Clicks::kItems;
    EXPECT_TRUE(has_changed()) << "itself";
  }
}

TEST_P(RankHeadTest, ScoringGivesWhatTrainingSaw) {
  Context context({.device = GetParam(), .precision = DType::kF32, .check_memory = true});
  const ContextScope scope(context);
  for (const ModelConfig& config : HeadedConfigs()) {
    Headed user(config);
    for (const int64_t after : {0, 1, 5}) {
      const int64_t steps = config.rank.counts_back() ? after : 6;
      const Tensor trained = Sigmoid(Tensor::Of(user.Logits(steps, {{4, after}, {9, after}})));
      History before = user.history().Slice(0, user.Place(after));
      before.request_time = user.events.times[before.size()];
      // Among so many that they fill several tiles.
      std::vector<int32_t> items(150, 2);
      items.insert(items.end(), {4, 9});
      const std::vector<float> served =
          PredictLabels(user.model(), user.model().items(), std::array{before},
                        std::array{std::span<const int32_t>(items)});
      EXPECT_THAT(Tensor::Of(served).Rows(300, 304), IsNear(trained, 1e-5)) << after;
    }
  }
}

TEST(RankHeadGradientTest, TheLossPassesAndCandidatesLeaveTheNextItemAlone) {
  for (const ModelConfig& config : HeadedConfigs()) {
    Headed user(config);
    const Batcher batcher = user.NewBatcher(3);
    const BatchPlan plan = batcher.PlanEpoch(Random(1)).front();
    Batch batch = batcher.Pack(plan, {.key = 1});
    Objective objective(user.model(), {.top_weight = 0});
    const Jagged states =
        user.model().Rank(batch.events, batch.labelled.slate, user.model().items()).states;
    const int64_t live = batch.events.segments.known_offsets().back();
    EXPECT_THAT(states.values().Rows(0, live),
                IsNear(user.model().Encode(batch.events).values().Rows(0, live), 1e-5));
    const auto loss = [&] { return objective(batch, {}).Total(); };
    EXPECT_THAT(GradCheckModule(objective, loss, {}, {.most_elements = 3}), Passes());
  }
}

TEST(RankHeadBranchTest, CheckBranchFindsOneThatReadsCandidates) {
  class Careless : public Smoothing {
   public:
    using Smoothing::Smoothing;
    bool TakesCandidates() const override { return true; }
  };
  Careless branch{ModelConfig()};
  EXPECT_THAT(CheckBranch(branch).failures,
              ElementsAre(HasSubstr("candidates: row 0 of sequence 2 differs")));
}

TEST(RankHeadBatchTest, EachEventIsACandidateOnceAndWithinReach) {
  constexpr int64_t kReach = 3;
  const Log log = Clicks::Events();
  const Split split(log);
  const Labels labels = Must(Labels::Of(log, Clicks::Conditions()));
  const Batcher batcher(split, {.max_len = 30, .batch_tokens = 64, .candidates = {labels, kReach}});
  std::set<int64_t> distances;
  double weight = 0;
  for (const BatchPlan& plan : batcher.PlanEpoch(Random(1))) {
    const auto [slate, truth, weights] = batcher.Pack(plan, {.key = 5}).labelled;
    weight += Sum(weights).ToVector<double>()[0] * static_cast<double>(TokensIn(plan));
    for (int64_t row = 0, rows = 0; const Crop& crop : plan) {
      const History history = split.Training(crop.user);
      const int64_t first = std::exchange(rows, rows + crop.length);
      for (int64_t event = 0; event < history.size(); ++event, ++row) {
        ASSERT_EQ(slate.items.values().span<int32_t>()[row], history.items[event]);
        EXPECT_EQ(truth.span<float>()[2 * row + 1] > 0, labels.Has(history, event, 1));
        const int64_t previous = slate.previous.span<int32_t>()[row];
        distances.insert(event - (previous < 0 ? 0 : previous - first + 1));
      }
    }
  }
  EXPECT_THAT(distances, ElementsAre(0, 1, 2));
  EXPECT_NEAR(weight / static_cast<double>(batcher.tokens_per_epoch()), 1, 1e-4);
}

}  // namespace
}  // namespace reel
