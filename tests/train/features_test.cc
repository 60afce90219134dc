// Features from a log to an answer.
#include "reel/models/objective.h"
#include "reel/serve/streams.h"
#include "reel/tests/serve/models.h"
#include "reel/tests/shelves.h"
#include "reel/tests/train/training.h"
#include "reel/train/eval/evaluate.h"

namespace reel {
namespace {

class FeaturesTest : public TrainingTest {
 protected:
  static RunConfig Recipe(int64_t epochs, bool sampled = false) {
    RunConfig config = sampled ? SampledConfig(epochs) : Config(epochs);
    config.precision = DType::kF32;
    config.exclude_seen = Toggle::kOn;
    config.model.cosine = 0.2;
    config.model.time_anchor = std::nullopt;
    config.loss.top_weight = 0;
    config.train.batch_tokens = 128;
    return config;
  }
  static Model Served(const StoredModel& stored) {
    return Must(Model::From(stored, {.device = GetParam()}));
  }
  static Request After(int64_t item, const char* type, int user = 0) {
    return {.history = {Shelves::Id(item)},
            .details = {{{"event", type}, {"stars", "2"}}},
            .user = Shelves::UserCells(user)};
  }
  // The shelf of each of the top 10.
  static std::vector<int64_t> ShelvesFor(const Model& model, const Request& request) {
    std::vector<int64_t> shelves;
    for (const std::string& id : model.Answer(request, 10).Ids())
      shelves.push_back(Shelves::ShelfOf(id));
    return shelves;
  }
  static float ScoreOf(const Model& model, const Request& request, int64_t item) {
    const Shortlist only(model.items(), {.allow = {{Shelves::Id(item)}}});
    return model.Answer(request, 1, only).items.at(0).score;
  }
};

INSTANTIATE_TEST_SUITE_P(, FeaturesTest, ::testing::Values(Device::Cpu(), Device::Cuda()),
                         OnEachDevice::NameOf);

TEST_P(FeaturesTest, NewItemsTypesOfEventAndUsersAreAllLearnt) {
  constexpr int kNew = Shelves::kSold + 3;
  for (const bool sampled : {false, true}) {
    RunConfig config = Recipe(40, sampled);
    config.precision = DType::kBF16;
    const TrainResult trained = Must(Train(config, Shelves::Whole()));
    const Model model = Served(trained.model);
    EXPECT_EQ(model.new_items().size(), Shelves::kCount);
    for (const int item : {3, kNew}) {
      EXPECT_THAT(ShelvesFor(model, After(item, "view")), Each(3));
      EXPECT_THAT(ShelvesFor(model, After(item, "buy", 0)), Each(4));
      EXPECT_THAT(ShelvesFor(model, After(item, "buy", 1)), Each(2));
    }
    // The new one is after no item of another shelf, and does not take every first place.
    EXPECT_THAT(model.Answer(After(3, "view"), 11).Ids(), ::testing::Contains(Shelves::Id(kNew)));
    const NewItems fresh = trained.report.evaluation.new_items.value_or(NewItems());
    EXPECT_EQ(fresh.items, Shelves::kCount);
    EXPECT_THAT(fresh.share, AllOf(::testing::Gt(0.02), ::testing::Lt(0.15)));
  }
}

TEST_P(FeaturesTest, EveryFeatureChangesTheScores) {
  const StoredModel stored = Must(Train(Recipe(1), Shelves::Whole())).model;
  const Model model = Served(stored);
  const Request request = After(3, "view");
  const float usual = ScoreOf(model, request, 5);
  for (const auto& [column, cell] : Shelves::ItemCells(6)) {
    for (const int item : {3, 5}) {  // as an input, and as an output
      Cells cells = Shelves::ItemCells(item);
      cells[column] = cell;
      FeatureTableBuilder changed(Shelves::ItemKinds());
      ASSERT_EQ(Outcome(changed.Add(Shelves::Id(item), cells)), "OK");
      EXPECT_NE(ScoreOf(Served(Must(WithItems(stored, Must(changed.Build())))), request, 5), usual)
          << column;
    }
  }
  for (const auto& [column, cell] :
       Cells{{"event", "buy"}, {"stars", "4"}, {"way", "down"}, {"age", "6"}}) {
    Request changed = request;
    (changed.user.contains(column) ? changed.user : changed.details[0])[column] = cell;
    EXPECT_NE(ScoreOf(model, changed, 5), usual) << column;
  }
}

TEST_P(FeaturesTest, EveryFeatureGetsItsGradient) {
  const Log whole = Shelves::Whole();
  const StoredModel stored = Must(Train(Recipe(1), whole)).model;
  const Log log = whole.WithItems(stored.items);
  const Batcher batcher(Split(log),
                        {.max_len = 6, .batch_tokens = 12, .features = stored.features});
  const Batch batch = batcher.Pack(std::array{Crop{0, 0, 6}, Crop{1, 1, 5}});

  Context host;
  const ContextScope scope(host);
  Recommender model(
      {.dim = 8, .blocks = 1, .max_len = 6, .ffn = 1, .cosine = 0.5, .repeats = Toggle::kOff},
      stored.items.size(), BuiltInBranches(), stored.features);
  model.items().SetFeatures(stored.item_table.For(stored.items));
  Objective objective(model, {.top_weight = 0});
  const auto loss = [&] { return objective(batch, {}).Total(); };
  EXPECT_THAT(GradCheckModule(objective, loss, {}, {.most_elements = 40}), Passes());

  Tape tape;
  const TensorMap weights = model.Weights();
  for (const char* name : {"items.features.tokens", "events.tokens", "users.tokens"})
    tape.Watch(weights.at(name));
  tape.Backward(loss());
  const auto& [items, events, users] = stored.features;
  for (const auto& [name, space] : {std::pair("items.features.tokens", items),
                                    {"events.tokens", events},
                                    {"users.tokens", users}}) {
    for (const FeatureColumn& column : space.columns()) {
      const std::span terms = column.Among(space.parts().terms);
      if (column.kind() == FeatureKind::kVector) continue;  // GradCheck has seen to the projection
      const int32_t first = space.Find(terms.front());
      EXPECT_THAT(tape.GradientOf(weights.at(name))
                      .Rows(first, first + std::ssize(terms))
                      .ToVector<float>(),
                  Not(Each(0)))
          << column.name();
    }
  }
}

TEST_P(FeaturesTest, AnItemThatIsAddedLaterScoresAsIfItHadBeenInTheTable) {
  RunConfig config = Recipe(2);
  config.model.prior = 0.5;
  const Log log = Shelves::Visits();
  const StoredModel without =
      Must(Train(config, log.WithItemTable(Shelves::Items(0, Shelves::kSold)))).model;
  const StoredModel with = Must(Train(config, log.WithItemTable(Shelves::Items()))).model;
  ExpectSame(without.weights, with.weights);

  const ScratchDirectory directory;
  ASSERT_EQ(Outcome(WriteModelFile(directory.Path("model"), without)), "OK");
  const StoredModel read = Must(ReadModelFile(directory.Path("model")));
  const Request request = After(Shelves::kItems - 1, "buy");
  EXPECT_TRUE(Served(read).Answer(request, 1).by_popularity);
  ExpectAlike(Served(Must(WithItems(read, Shelves::Items(Shelves::kSold)))).Answer(request, kAll),
              Served(with).Answer(request, kAll), 0);

  EXPECT_THAT(Outcome(WithItems(read, Shelves::Items(0, 1, {{"brand", FeatureKind::kCategory}}))),
              HasSubstr("but the table has \"brand\" as a category"));
  EXPECT_THAT(Outcome(WithItems(RandomModel({.dim = 8}), Shelves::Items())),
              HasSubstr("trained without features of items"));
}

TEST_P(FeaturesTest, AFloodOfNewItemsLeavesRoomForTheRest) {
  const StoredModel stored = Must(Train(Recipe(15), Shelves::Whole())).model;
  const Model flooded = Served(Must(WithItems(stored, Shelves::Items(0, 20 * Shelves::kItems))));
  const std::vector<std::string> best = flooded.Answer(After(3, "view"), 20).Ids();
  const auto is_old = [&](const std::string& id) { return stored.items.Find(id).has_value(); };
  EXPECT_THAT(std::ranges::count_if(best, is_old), AllOf(::testing::Ge(5), ::testing::Le(15)));
}

TEST_P(FeaturesTest, HeldOutEventsAndTheirDetailsTeachNothing) {
  const auto train = [](const char* item, const char* type) {
    LogBuilder builder({{"event", FeatureKind::kCategory}});
    for (int event = 0; event < 200; ++event) {
      const bool held_out = event % 10 >= 8;
      builder.Add(std::to_string(event / 10), held_out ? item : Shelves::Id(event % 37),
                  std::nullopt, {{"event", held_out ? type : std::to_string(event % 3)}});
    }
    return Must(Train(Recipe(2), builder.Build().WithItemTable(Shelves::Items())));
  };
  const TrainResult fresh = train("item90", "1");
  ExpectSameWeights(fresh, train("item5", "other"));
  EXPECT_EQ(fresh.report.evaluation.new_items.value_or(NewItems()).as_targets.users, 20);
}

TEST_P(FeaturesTest, ARunResumesAndRefitsExactlyWithOrWithoutAGraph) {
  for (const bool is_shop : {false, true}) {
    RunConfig config = Recipe(2, /*sampled=*/is_shop);
    config.precision = DType::kBF16;
    config.train.refit = true;
    if (is_shop) {
      config.exclude_seen = Toggle::kOff;
      config.data.targets = {{"buy", 1}, {"view", 0.1}};
      config.train.accumulate = 2;
    }
    const Log log = Shelves::Whole(is_shop ? 2 : 1);
    const TrainResult unbroken = Must(Train(config, log));
    EXPECT_EQ(unbroken.model.config.visits, is_shop);
    std::optional<Checkpoint> checkpoint;
    ExpectSameWeights(unbroken, TrainInPieces(config, log, checkpoint));
    EXPECT_THAT(Outcome(TrainOn(config, log.WithItemTable(Shelves::Items(1)), checkpoint)),
                HasSubstr("its items, events or users have other features"));
  }
}

TEST_P(FeaturesTest, TheRefitGivesARowToAnItemThatWasOnlyHeldOut) {
  LogBuilder builder;
  for (int event = 0; event < 100; ++event)
    builder.Add(std::to_string(event / 5), Shelves::Id(event % 5 == 4 ? 50 : event % 23));
  RunConfig config = Recipe(1);
  config.train.refit = true;
  const TrainResult result = Must(Train(config, builder.Build().WithItemTable(Shelves::Items(1))));
  EXPECT_FALSE(result.evaluated.value_or(result.model).items.Find("item50"));
  EXPECT_TRUE(result.model.items.Find("item50"));
  EXPECT_TRUE(result.model.items.Find("item0"));  // which the table lacks
  EXPECT_EQ(Served(result.model).items().size(), Shelves::kItems);
}

TEST_P(FeaturesTest, AWarmStartKeepsWhatWasLearntOfThem) {
  const ScratchDirectory directory;
  RunConfig config = Recipe(1);
  config.train.init_from = directory.Path("model");
  config.train.lr = 0;
  const auto start_from = [&](StoredModel earlier, const Log& log) {
    earlier.trained = {};
    EXPECT_EQ(Outcome(WriteModelFile(config.train.init_from, earlier)), "OK");
    return Served(Must(Train(config, log)).model);
  };
  const StoredModel earlier = Must(Train(Recipe(3), Shelves::Whole())).model;
  // The newer table lacks some of the items, whose features stay.
  const Log newer = Shelves::Whole().WithItemTable(Shelves::Items(10, Shelves::kItems + 1));
  const Request request = After(3, "buy");
  const Model continued = start_from(earlier, newer);
  EXPECT_EQ(continued.items().size(), Shelves::kItems + 1);
  for (const int item : {2, 20, Shelves::kSold})
    EXPECT_NEAR(ScoreOf(continued, request, item), ScoreOf(Served(earlier), request, item), 1e-4);

  const StoredModel of_ids = Must(Train(Recipe(1), Shelves::Visits())).model;
  EXPECT_EQ(start_from(of_ids, newer).new_items().size(), Shelves::kCount + 1);
}

TEST_P(FeaturesTest, AStreamAnswersAsItsHistoryDoes) {
  for (const int in_a_second : {1, 2}) {
    const StoredModel stored = Must(Train(Recipe(3), Shelves::Whole(in_a_second))).model;
    const Model older = Served(stored);
    const Model model = Served(Must(WithItems(stored, Shelves::Items(0, Shelves::kItems + 2))));
    StreamPool older_pool(older, {.slots = 1, .slide = 1});
    StreamPool pool(model, {.slots = 2, .slide = 1});
    Request request = {.user = Shelves::UserCells(1)};
    const Stream waiting = Must(older_pool.Open(request.user));
    const Stream stream = Must(pool.Open(request.user));
    for (int event = 0; event < 70; ++event) {
      request.history.push_back(Shelves::Id(event % 9 == 4 ? Shelves::kItems + 1 : event));
      request.times.push_back(event / in_a_second);
      request.details.push_back(event % 4 == 0 ? Cells()
                                               : Cells{{"event", event % 3 == 0 ? "buy" : "view"}});
      pool.Append(stream, request.history.back(), request.times.back(), request.details.back());
      older_pool.Append(waiting, request.history.back(), request.times.back(),
                        request.details.back());
      if (event % 5 == 0) ExpectAlike(pool.Recommend(stream, kAll), model.Answer(request, kAll));
    }
    EXPECT_THAT([&] { pool.Append(stream, "item1", 99, {{"stars", "many"}}); },
                Fails("which is not a number"));
    ExpectAlike(pool.Recommend(stream, kAll), model.Answer(request, kAll));
    // The older model skipped an item, whose event has kept its details.
    ExpectAlike(pool.Recommend(Must(pool.Restore(older_pool.Save(waiting))), kAll),
                model.Answer(request, kAll));

    pool.Reset(stream);
    pool.Append(stream, "item3", 0, {{"event", "buy"}, {"stars", "2"}});
    ExpectAlike(pool.Recommend(stream, kAll), model.Answer(After(3, "buy", 1), kAll));
  }
}

TEST_P(FeaturesTest, AConfigThatNamesATableNeedsIt) {
  RunConfig config = Recipe(1);
  config.items.path = "products.csv";
  EXPECT_THAT(Outcome(Train(config, Shelves::Visits())), HasSubstr("ReadLogAndTables"));
}

}  // namespace
}  // namespace reel
