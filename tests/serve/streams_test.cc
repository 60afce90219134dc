#include "reel/serve/streams.h"

#include "reel/ops/conv/conv.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/tests/serve/models.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

const std::array<std::optional<TimeAnchor>, 3> anchors = {std::nullopt, TimeAnchor::kPrevious,
                                                          TimeAnchor::kRequest};

constexpr std::array kBiases = {RelativeBias::kNone, RelativeBias::kPosition, RelativeBias::kTime};

ModelConfig Small(std::optional<TimeAnchor> anchor = TimeAnchor::kPrevious,
                  RelativeBias bias = RelativeBias::kNone) {
  return {
      .dim = 12, .blocks = 2, .max_len = 8, .conv_width = 3, .time_anchor = anchor, .bias = bias};
}

// With each anchor and each bias.
std::vector<ModelConfig> EverySmall() {
  std::vector<ModelConfig> configs;
  for (const auto anchor : anchors) {
    for (const RelativeBias bias : kBiases) configs.push_back(Small(anchor, bias));
  }
  return configs;
}

// A stream beside the history that it should stand for.
struct User {
  // The history without the events that a stream with this `slide` has dropped.
  Request Window(int64_t max_len, int64_t slide) const {
    int64_t dropped = 0;
    while (std::ssize(known.history) - dropped > max_len) dropped += slide;
    return {{known.history.begin() + dropped, known.history.end()},
            {known.times.begin() + dropped, known.times.end()}};
  }

  Stream stream;
  Request known;
  int64_t unknown = 0;
  int64_t now = 0;
};

// Appends random batches of 1 to 9 events, and after each asks for some users' scores.
void ExpectFollowsHistories(const Model& model, const StreamOptions& options, int64_t slide,
                            double tolerance = 2e-4) {
  Random random(1);
  StreamPool pool(model, options);
  std::vector<User> users(3);
  for (User& user : users) user.stream = Must(pool.Open());
  for (int64_t round = 0; round < 3 * model.config().max_len; ++round) {
    std::vector<StreamEvent> events(round % 2 == 0 ? 1 : 1 + random.Below(9));
    for (StreamEvent& event : events) {
      User& user = users[random.Below(3)];
      user.now += random.Below(3) * random.Below(100'000);
      const int64_t item = random.Below(model.items().size() + 3) - 3;
      event = {user.stream, item < 0 ? "unheard of" : model.items()[static_cast<int32_t>(item)],
               user.now};
      user.unknown += item < 0 ? 1 : 0;
      if (item < 0) continue;
      user.known.history.emplace_back(event.item);
      user.known.times.push_back(user.now);
    }
    pool.AppendEach(events);

    std::vector<const User*> askers(1 + random.Below(3));
    std::vector<StreamRequest> requests;
    for (const User*& user : askers) {
      user = &users[random.Below(3)];
      requests.push_back({user->stream});
      if (random.Below(2) == 0) requests.back().time = user->now + random.Below(5000);
    }
    const std::vector<Recommendation> answers = pool.RecommendEach(requests, kAll);
    ASSERT_EQ(answers.size(), askers.size());
    for (size_t i = 0; i < askers.size(); ++i) {
      SCOPED_TRACE(round);
      Request whole = askers[i]->Window(model.config().max_len, slide);
      whole.time = requests[i].time.value_or(askers[i]->now);
      EXPECT_EQ(pool.WindowOf(askers[i]->stream), whole.history.size());
      EXPECT_EQ(answers[i].unknown_events, askers[i]->unknown);
      ExpectAlike(answers[i], model.Answer(whole, kAll), tolerance);
    }
  }
}

REEL_TEST_ON_EACH_DEVICE(StreamsTest);

TEST_P(StreamsTest, EqualTheWholeHistoryAndThenItsWindow) {
  for (ModelConfig config : EverySmall()) {
    for (const AttentionKind kind : {AttentionKind::kHstu, AttentionKind::kSoftmax}) {
      config.attention = kind;
      const Model model = Must(Model::From(RandomModel(config), {.device = GetParam()}));
      ExpectFollowsHistories(model, {.slots = 3}, 2);
    }
  }
}

TEST_P(StreamsTest, FollowEveryKindOfBranch) {
  for (ModelConfig config : EverySmall()) {
    config.branches = {"filter", "plain_attention", "conv", "plain_ffn"};
    config.static_conv = true;
    config.embeds_time = config.final_norm = false;
    const Model model = Must(Model::From(RandomModel(config), {.device = GetParam()}));
    ExpectFollowsHistories(model, {.slots = 3, .slide = 1}, 1);
  }
}

TEST_P(StreamsTest, SlideByAnyAmountWithOrWithoutAGraph) {
  for (const ModelConfig& config : EverySmall()) {
    const Model model = Must(Model::From(RandomModel(config), {.device = GetParam()}));
    for (const int64_t slide : {1, 8})
      ExpectFollowsHistories(model, {.slots = 5, .slide = slide, .graph = slide == 1}, slide);
  }
}

TEST_P(StreamsTest, AgreeInBf16AtTheWidthsOfTheFastPaths) {
  for (const ModelConfig& small : EverySmall()) {
    const StoredModel stored = RandomModel(
        {.blocks = 1, .max_len = 20, .time_anchor = small.time_anchor, .bias = small.bias});
    const Model model =
        Must(Model::From(stored, {.device = GetParam(), .precision = DType::kBF16}));
    // Scores reach 1 / 0.07, and bf16 rounds at 2^-9 of that a few times over.
    ExpectFollowsHistories(model, {.slots = 3}, 5, GetParam().is_cuda() ? 0.15 : 2e-4);
  }
}

TEST_P(StreamsTest, TakeMoreEventsThanFitOnePass) {
  const Model model = Must(Model::From(RandomModel(Small()), {.device = GetParam()}));
  StreamPool pool(model, {.slots = GetParam().is_cuda() ? 17000 : 1100});
  const std::vector<std::string> history = {"4", "2", "9", "4"};
  std::vector<StreamEvent> events;
  std::vector<StreamRequest> requests(pool.slots());
  for (StreamRequest& request : requests) {
    request.stream = Must(pool.Open());
    for (const std::string& item : history) events.push_back({request.stream, item});
  }
  pool.AppendEach(events);
  const Recommendation expected = model.Recommend(history, 2);
  for (const Recommendation& answer : pool.RecommendEach(requests, 2))
    ExpectAlike(answer, expected);
}

TEST_P(StreamsTest, ExcludeWhatHasLeftTheWindowAndKeepToAShortlist) {
  const Model model =
      Must(Model::From(RandomModel(Small()), {.device = GetParam(), .exclude_seen = true}));
  StreamPool pool(model, {.slots = 1, .slide = 1});
  const Stream stream = Must(pool.Open());
  std::vector<std::string> history;
  for (int item = 0; item < 20; ++item)
    pool.Append(stream, history.emplace_back(std::to_string(item % 17)));
  const Shortlist among(model.items(), {.deny = {"3", "29"}});
  EXPECT_EQ(pool.Recommend(stream, kAll, among).items.size(), 12);
  ExpectAlike(pool.Recommend(stream, kAll, among), model.Recommend(history, kAll, among));
}

TEST_P(StreamsTest, ResetAndReopenedSlotsForget) {
  const Model model = Must(Model::From(RandomModel(Small()), {.device = GetParam()}));
  StreamPool pool(model, {.slots = 1});
  Stream stream = Must(pool.Open());
  for (const bool reopen : {false, true}) {
    for (const char* item : {"1", "2", "x", "3"}) pool.Append(stream, item, 1000);
    if (reopen) {
      pool.Close(stream);
      stream = Must(pool.Open());
    } else {
      pool.Reset(stream);
    }
    EXPECT_TRUE(pool.Recommend(stream, 3).by_popularity);
    EXPECT_EQ(pool.Recommend(stream, 3).unknown_events, 0);
    pool.Append(stream, "7", 50);
    ExpectAlike(pool.Recommend(stream, kAll), model.Answer({{"7"}, {50}}, kAll));
  }
}

TEST_P(StreamsTest, ARestoredStreamGoesOnAsTheSavedOne) {
  for (const ModelConfig& config : EverySmall()) {
    const StoredModel stored = RandomModel(config);
    StreamPool here(Must(Model::From(stored, {.device = GetParam(), .exclude_seen = true})),
                    {.slots = 1});
    StreamPool there(Must(Model::From(stored, {.exclude_seen = true})), {.slots = 1});
    const Stream original = Must(here.Open());
    for (int i = 0; i < 11; ++i) here.Append(original, std::to_string(i), i * i * 100);
    here.Append(original, "x", 20'000);
    const Stream restored = Must(there.Restore(here.Save(original)));
    for (int i = 11; i < 16; ++i) {
      ExpectAlike(there.Recommend(restored, kAll), here.Recommend(original, kAll));
      EXPECT_EQ(there.Save(restored), here.Save(original));
      here.Append(original, std::to_string(i));
      there.Append(restored, std::to_string(i));
    }
  }
}

TEST_P(StreamsTest, EventsWithoutTimesHappenWithTheirNeighbours) {
  for (const ModelConfig& config : EverySmall()) {
    if (!config.time_anchor) continue;
    const Model model = Must(Model::From(RandomModel(config), {.device = GetParam()}));
    StreamPool pool(model, {.slots = 2});
    const Stream first = Must(pool.Open());
    pool.AppendEach({{{first, "1"}, {first, "2"}}});
    const Stream stream = Must(pool.Restore(pool.Save(first)));
    EXPECT_THAT([&] { pool.Answer({stream, 50}, 1); }, Fails("needs those of the events"));
    pool.AppendEach({{{stream, "3", 9000}, {stream, "4"}, {stream, "5", 9900}}});
    ExpectAlike(pool.Recommend(stream, kAll),
                model.Answer({{"1", "2", "3", "4", "5"}, {9000, 9000, 9000, 9000, 9900}}, kAll));
  }
}

TEST(StreamHandleTest, DoesNotOutliveItsPool) {
  const Model model = Must(Model::From(RandomModel(Small())));
  const Stream stale = Must(StreamPool(model).Open());
  StreamPool pool(model);
  EXPECT_EQ(Outcome(pool.Open()), "OK");
  EXPECT_THROW(pool.Append(stale, "1"), Error);
}

TEST_P(StreamsTest, SayWhatIsWrong) {
  const Model model = Must(Model::From(RandomModel(Small()), {.device = GetParam()}));
  EXPECT_THAT([&] { StreamPool(model, {.slots = 0}); }, Fails("cannot have 0 slots"));
  EXPECT_THAT([&] { StreamPool(model, {.slide = 9}); }, Fails("max_len of 8, got 9"));
  StreamPool pool(model, {.slots = 2});
  const Stream kept = Must(pool.Open());
  const Stream closed = Must(pool.Open());
  EXPECT_TRUE(absl::IsResourceExhausted(pool.Open().status()));
  EXPECT_THAT(Outcome(pool.Restore(pool.Save(kept))), HasSubstr("all 2 slots"));
  pool.Close(closed);
  EXPECT_EQ(Outcome(pool.Open()), "OK");
  EXPECT_THAT([&] { pool.AppendEach({{{kept, "1"}, {closed, "2"}}}); }, Fails("has been closed"));
  EXPECT_EQ(pool.WindowOf(kept), 0);
  EXPECT_THAT([&] { pool.Close(closed); }, Fails("has been closed"));
  EXPECT_THAT([&] { pool.Reset({}); }, Fails("not opened by this pool"));
  EXPECT_THAT([&] { StreamPool(model).Recommend(kept, 1); }, Fails("not opened by this pool"));
  EXPECT_THAT([&] { pool.Recommend(kept, 0); }, Fails("k must be positive"));
}

// It depends on earlier rows, and has no step.
class WholeBranch final : public Branch {
 public:
  Jagged Forward(const Jagged& x) const override { return x + conv_(x); }

 private:
  void Declare(Members& members) override { members.Add("conv", conv_); }

  DynamicConv conv_{{.dim = 12}};
};

struct Workload {
  int64_t rows = 0;
  bool greedy = false;
};

// Counts its rows, and can ask for more memory than there is.
class ProbeBranch final : public RowwiseBranch {
 public:
  explicit ProbeBranch(Workload& workload) : workload_(workload) {}

  Jagged Forward(const Jagged& x) const override {
    workload_.rows += x.values().rows();
    if (workload_.greedy) Tensor::Empty({int64_t{1} << 50}, DType::kU8);
    return x;
  }

 private:
  void Declare(Members& /*members*/) override {}

  Workload& workload_;
};

Model WithBranch(Device device, const BranchFactories::mapped_type& factory,
                 std::optional<TimeAnchor> anchor = TimeAnchor::kPrevious,
                 RelativeBias bias = RelativeBias::kNone) {
  BranchFactories branches = BuiltInBranches();
  branches["own"] = factory;
  ModelConfig config = Small(anchor, bias);
  config.blocks = 1;
  config.branches = {"conv", "own", "attention"};
  return Must(
      Model::From(RandomModel(config, 30, branches), {.device = device, .branches = branches}));
}

TEST_P(StreamsTest, EncodeTheHistoryAgainForABranchWithoutAStep) {
  const Model model =
      WithBranch(GetParam(), [](const ModelConfig&) { return std::make_unique<WholeBranch>(); });
  EXPECT_FALSE(StreamPool(model).incremental());
  ExpectFollowsHistories(model, {.slots = 3}, 1);
}

// Adds a vector for the hour of each event, or of the request. `Base` decides how it takes a step.
template <typename Base>
class HourBranch : public Base {
 public:
  HourBranch(bool of_request, bool continues) : of_request_(of_request), continues_(continues) {}

  Jagged Forward(const Jagged& x) const override { return x; }

  Jagged ForwardAt(const Jagged& x, const EventTimes& times) const override {
    const std::vector seconds = (of_request_ ? times.requests : times.events).ToVector<int64_t>();
    std::vector<int32_t> hours = x.segments().owners().ToVector<int32_t>();
    for (size_t row = 0; row < hours.size(); ++row)
      hours[row] = static_cast<int32_t>(seconds[of_request_ ? hours[row] : row] / 3600 % 24);
    // The call to the default must not hide that this overrides it.
    return Branch::ForwardAt(x, times) + hours_(Tensor::Of(hours));
  }

  bool ContinuesWithTimes() const override { return continues_; }

 private:
  void Declare(Members& members) override { members.Add("hours", hours_); }

  bool of_request_;
  bool continues_;
  Embedding hours_{{.count = 24, .dim = 12}};
};

// Its step knows nothing of times.
class SteppingBranch : public Branch {
 public:
  std::optional<BranchCache> NewCache(int64_t /*slots*/, DType /*dtype*/) const override {
    return BranchCache();
  }
  Jagged Continue(const Jagged& x, const BranchCache& /*cache*/,
                  const StreamPlaces& /*places*/) const override {
    return Forward(x);
  }
};

template <typename Base>
BranchFactories::mapped_type Hours(bool of_request, bool continues) {
  return
      [=](const ModelConfig&) { return std::make_unique<HourBranch<Base>>(of_request, continues); };
}

TEST_P(StreamsTest, FollowAnyBranchThatReadsTimes) {
  for (const TimeAnchor anchor : {TimeAnchor::kPrevious, TimeAnchor::kRequest}) {
    for (const auto& factory :
         {Hours<RowwiseBranch>(false, false), Hours<RowwiseBranch>(true, false),
          Hours<SteppingBranch>(false, false)})
      ExpectFollowsHistories(WithBranch(GetParam(), factory, anchor), {.slots = 3}, 1);
  }
}

// Adds a vector for each event's item.
class ItemBranch : public RowwiseBranch {
 public:
  Jagged Forward(const Jagged& x) const override { return x; }
  Jagged ForwardOn(const Jagged& x, const Events& events) const override {
    return x + vectors_(events.items);
  }

 private:
  void Declare(Members& members) override { members.Add("vectors", vectors_); }

  Embedding vectors_{{.count = 30, .dim = 12}};
};

TEST_P(StreamsTest, FollowABranchThatReadsAnyColumnOfTheEvents) {
  for (const std::optional<TimeAnchor> anchor : anchors) {
    const Model model = WithBranch(
        GetParam(), [](const ModelConfig&) { return std::make_unique<ItemBranch>(); }, anchor);
    EXPECT_FALSE(StreamPool(model).incremental());
    ExpectFollowsHistories(model, {.slots = 3}, 1);
  }
}

TEST_P(StreamsTest, GiveTimesToTheStepOfABranchThatContinuesWithThem) {
  for (const TimeAnchor anchor : {TimeAnchor::kPrevious, TimeAnchor::kRequest}) {
    const Model model = WithBranch(GetParam(), Hours<RowwiseBranch>(false, true), anchor);
    ExpectFollowsHistories(model, {.slots = 3, .graph = false}, 2);

    StreamPool pool(model, {.slots = 1, .graph = false});
    EXPECT_TRUE(pool.incremental());
    const Stream stream = Must(pool.Open());
    pool.AppendEach({{{stream, "1"}, {stream, "2"}}});
    pool.Append(stream, "3", 9000);
    ExpectAlike(pool.Recommend(stream, kAll),
                model.Answer({{"1", "2", "3"}, {9000, 9000, 9000}}, kAll));
  }
}

TEST_P(StreamsTest, AnEventCostsABoundedNumberOfRows) {
  Workload workload;
  StreamPool pool(
      WithBranch(GetParam(),
                 [&](const ModelConfig&) { return std::make_unique<ProbeBranch>(workload); }),
      {.graph = false});
  const Stream stream = Must(pool.Open());
  for (int event = 1; event <= 200; ++event) {
    pool.Append(stream, "1");
    pool.Recommend(stream, 1);
    ASSERT_LE(workload.rows, event <= 8 ? event : 4 * event);
  }
  EXPECT_GE(workload.rows, 200);
}

TEST_P(StreamsTest, AnEventIsOneStepWithAnyBias) {
  for (const ModelConfig& config : EverySmall()) {
    Workload workload;
    const auto probe = [&](const ModelConfig&) { return std::make_unique<ProbeBranch>(workload); };
    StreamPool pool(WithBranch(GetParam(), probe, config.time_anchor, config.bias),
                    {.graph = false});
    EXPECT_TRUE(pool.incremental());
    const Stream stream = Must(pool.Open());
    pool.Append(stream, "1", 0);
    for (int64_t event = 1; event < config.max_len; ++event) {
      workload.rows = 0;
      pool.Append(stream, "1", 100 * event);
      EXPECT_EQ(workload.rows, 1);
      pool.Recommend(stream, 1);
      EXPECT_EQ(workload.rows, config.time_anchor == TimeAnchor::kRequest ? 2 : 1);
    }
  }
}

TEST_P(StreamsTest, OutOfMemoryLosesNothing) {
  Workload workload;
  const Model model = WithBranch(
      GetParam(), [&](const ModelConfig&) { return std::make_unique<ProbeBranch>(workload); });
  EXPECT_THROW(StreamPool(model, {.slots = 2'000'000'000}), OutOfMemory);
  StreamPool pool(model, {.graph = false});
  const Stream stream = Must(pool.Open());
  pool.Append(stream, "1");
  pool.Append(stream, "2");
  workload.greedy = true;
  EXPECT_THROW(pool.Append(stream, "3"), OutOfMemory);
  EXPECT_THROW(model.Recommend({"3"}, 1), OutOfMemory);
  workload.greedy = false;
  ExpectAlike(pool.Recommend(stream, kAll), model.Recommend({"1", "2"}, kAll));
  pool.Append(stream, "4");
  ExpectAlike(pool.Recommend(stream, kAll), model.Recommend({"1", "2", "4"}, kAll));
}

}  // namespace
}  // namespace reel
