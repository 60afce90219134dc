#include "reel/serve/model.h"

#include "reel/models/recommender.h"
#include "reel/tests/serve/models.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

StoredModel Untrained() {
  StoredModel stored = {
      .config = {.dim = 8, .blocks = 1, .max_len = 3, .attention = AttentionKind::kSoftmax},
      .exclude_seen = true,
      .precision = DType::kF32,
      .items = Vocabulary({"007", "7", "a,b", "c", "d", "é"}),
      .item_counts = {1, 0, 5, 2, 2, 0}};
  for (const auto& [name, weight] : Recommender(stored.config, stored.items.size()).Weights()) {
    stored.weights[name] = weight.To(Device::Cpu());
  }
  return stored;
}

TEST(ModelFileTest, RoundTrips) {
  const ScratchDirectory directory;
  const StoredModel written = Untrained();
  ASSERT_EQ(Outcome(WriteModelFile(directory.Path("first"), written)), "OK");
  const StoredModel read = Must(ReadModelFile(directory.Path("first")));
  EXPECT_EQ(read.items, written.items);
  EXPECT_EQ(read.item_counts, written.item_counts);
  EXPECT_EQ(read.config.attention, AttentionKind::kSoftmax);
  ASSERT_EQ(Outcome(WriteModelFile(directory.Path("second"), read)), "OK");
  EXPECT_TRUE(Contents(directory.Path("first")) == Contents(directory.Path("second")));
}

TEST(ModelFileTest, SaysWhatIsWrongWithAFile) {
  const ScratchDirectory directory;
  const std::string path = directory.Path("model");
  const auto outcome = [&](const std::function<void(TensorFile&)>& damage) {
    EXPECT_EQ(Outcome(WriteModelFile(path, Untrained())), "OK");
    TensorFile file = Must(ReadSafetensors(path));
    file.metadata.erase("checksum");
    damage(file);
    EXPECT_EQ(Outcome(WriteSafetensors(path, file)), "OK");
    return Outcome(Model::Load(path));
  };
  EXPECT_THAT(outcome([](TensorFile& file) { file.metadata.clear(); }),
              HasSubstr(path + ": not a Reel model"));
  EXPECT_THAT(outcome([](TensorFile& file) { file.metadata["format_version"] = "3"; }),
              HasSubstr("format version \"3\""));
  EXPECT_THAT(outcome([](TensorFile& file) { file.metadata["config"] = "model: {dim: 0}"; }),
              HasSubstr("model.dim must be"));
  EXPECT_THAT(outcome([](TensorFile& file) { file.tensors.erase("norm.bias"); }),
              HasSubstr("norm.bias is missing"));
  EXPECT_THAT(outcome([](TensorFile& file) { file.tensors["items.table"] = RandomNormal({5, 8}); }),
              HasSubstr("items.table must be floats of shape [6, 8]"));
  EXPECT_THAT(
      outcome([](TensorFile& file) { file.tensors["vocabulary.offsets"].span<int64_t>()[2] = 99; }),
      HasSubstr("does not divide"));
  EXPECT_THAT(
      outcome([](TensorFile& file) { file.tensors["vocabulary.text"].span<uint8_t>()[0] = 'z'; }),
      HasSubstr("ascending"));
  EXPECT_THAT(outcome([](TensorFile& file) {
                file.metadata["config"] = "model: {dim: 16384, heads: 64, blocks: 256}";
              }),
              HasSubstr("a far larger model than its weights"));
  EXPECT_THAT(outcome([](TensorFile& file) { file.metadata["content"] = "checkpoint"; }),
              HasSubstr("not a Reel model, but a \"checkpoint\""));
}

TEST(ModelFileTest, NoticesAChangedWeight) {
  const ScratchDirectory directory;
  ASSERT_EQ(Outcome(WriteModelFile(directory.Path("model"), Untrained())), "OK");
  std::string bytes = Contents(directory.Path("model"));
  bytes[bytes.size() / 2] ^= 1;
  EXPECT_THAT(Outcome(Model::Load(directory.Write("model", bytes))),
              HasSubstr("the model is damaged"));
}

REEL_TEST_ON_EACH_DEVICE(ModelTest);

TEST_P(ModelTest, ExcludesTheWholeHistoryThoughItReadsOnlyTheEnd) {
  const StoredModel stored = Untrained();
  const Model model = Must(Model::From(stored, {.device = GetParam()}));
  EXPECT_THAT(model.Recommend({"007", "a,b", "c", "d"}, 100).Ids(),
              ::testing::UnorderedElementsAre("7", "é"));

  const Model repeating = Must(Model::From(stored, {.device = GetParam(), .exclude_seen = false}));
  const Recommendation whole = repeating.Recommend({"007", "a,b", "c", "d"}, 100);
  EXPECT_EQ(whole.items.size(), 6);
  EXPECT_EQ(whole.items[0].score, repeating.Recommend({"a,b", "c", "d"}, 1).items[0].score);
}

TEST_P(ModelTest, SkipsUnknownItemsAndFallsBackOnPopularity) {
  const Model model = Must(Model::From(Untrained(), {.device = GetParam()}));
  const Recommendation answer = model.Answer({{"7", "07", "c"}, {0, 50, 900}}, 3);
  EXPECT_EQ(answer.unknown_events, 1);
  EXPECT_EQ(answer.items[0].score, model.Answer({{"7", "c"}, {0, 900}}, 3).items[0].score);
  EXPECT_NE(answer.items[0].score, model.Recommend({"7", "c"}, 3).items[0].score);

  const Recommendation cold = model.Recommend({"07"}, 3);
  EXPECT_TRUE(cold.by_popularity);
  EXPECT_THAT(cold.Ids(), ElementsAre("a,b", "c", "d"));
  EXPECT_EQ(cold.items[0].score, 0.5);
  EXPECT_THAT(model.Rank(std::vector<History>(4), std::vector{4, 2, 3, 5}),
              ElementsAre(3, 1, 2, 6));
  EXPECT_THAT([&] { return model.Answer({{"7"}, {1, 2}}, 3); },
              Fails("1 items do not match 2 times"));
}

TEST_P(ModelTest, AShortlistKeepsTheOrderOfTheWholeCatalogue) {
  const Model model = Must(Model::From(Untrained(), {.device = GetParam()}));
  const auto ids = [&](const std::vector<std::string>& history, const ItemLists& lists) {
    return model.Recommend(history, 100, Shortlist(model.items(), lists)).Ids();
  };
  std::vector<std::string> expected = ids({"c"}, {});
  std::erase(expected, "7");
  EXPECT_EQ(ids({"c"}, {.deny = {"7", "unheard of"}}), expected);
  std::erase(expected, "007");
  EXPECT_EQ(ids({"c"}, {.allow = {{"é", "d", "c", "7", "a,b"}}, .deny = {"7"}}), expected);
  EXPECT_THAT(ids({"c"}, {.allow = std::vector<std::string>()}), IsEmpty());
  EXPECT_THAT(ids({}, {.allow = {{"é", "d", "007"}}}), ElementsAre("d", "007", "é"));
  EXPECT_THAT(Shortlist(model.items(), {.deny = {"7", "07"}}).unknown(), ElementsAre("07"));
}

TEST_P(ModelTest, ALongShortlistIsScoredInParts) {
  const StoredModel stored = RandomModel({.dim = 64, .blocks = 1, .max_len = 3}, 66'000);
  const Model model = Must(Model::From(stored, {.device = GetParam(), .exclude_seen = true}));
  const std::vector<int32_t> events = {3, 65'999, 40'000, 17};
  const std::vector<History> histories = {{events}, {std::span(events).first(2)}};
  std::vector<Recommendation> expected = model.RecommendEach(histories, 21);
  const std::string denied = expected[0].items[2].id;
  const std::vector<Recommendation> answers =
      model.RecommendEach(histories, 20, Shortlist(model.items(), {.deny = {denied}}));
  for (size_t user = 0; user < histories.size(); ++user) {
    std::erase_if(expected[user].items, [&](const auto& item) { return item.id == denied; });
    expected[user].items.resize(20);
    EXPECT_EQ(answers[user].Ids(), expected[user].Ids());
    ExpectAlike(answers[user], expected[user], 1e-4);
  }
}

TEST(ModelMemoryTest, KeepsATableOnlyIfNothingElseHasIt) {
  Context context;
  const ContextScope scope(context);
  StoredModel stored = Untrained();
  const Model copied = Must(Model::From(stored));
  const Recommendation before = copied.Recommend({"7"}, 3);
  stored.weights.at("items.table").SetZero();
  ExpectAlike(copied.Recommend({"7"}, 3), before, 0);

  const Model kept = Must(Model::From(std::move(stored)));
  EXPECT_GT(context.bytes_in_use(), 0);
  EXPECT_EQ(kept.Recommend({"7"}, 3).items[0].score, 0);
}

TEST_P(ModelTest, ABatchAgreesWithSingleHistoriesAndWithRanks) {
  const Model model = Must(Model::From(Untrained(), {.device = GetParam()}));
  const std::vector<int32_t> events = {3, 0, 4, 1};
  std::vector<History> histories(5000);  // on the CPU, more than one batch
  for (size_t user = 0; user < histories.size(); ++user)
    histories[user] = {std::span(events).first(2 + user % 3)};
  const std::vector<Recommendation> answers = model.RecommendEach(histories, 2);
  std::vector<int32_t> runners_up(answers.size());
  std::ranges::transform(answers, runners_up.begin(), [&](const Recommendation& answer) {
    return model.items().Find(answer.items[1].id).value_or(-1);
  });
  EXPECT_THAT(model.Rank(histories, runners_up), Each(2));
  EXPECT_EQ(answers.back().Ids(), model.RecommendEach({&histories.back(), 1}, 2)[0].Ids());
}

}  // namespace
}  // namespace reel
