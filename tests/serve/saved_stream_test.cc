#include "reel/tests/serve/models.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

ModelConfig OneBlock() { return {.dim = 12, .blocks = 1, .max_len = 8}; }

Model Knowing(int items) {
  return Must(Model::From(RandomModel(OneBlock(), items), {.exclude_seen = true}));
}

TEST(SavedStreamTest, MovesToAModelWithOtherItemsAndAShorterWindow) {
  StreamPool old_pool(Must(Model::From(RandomModel(OneBlock()))));
  const Stream stream = Must(old_pool.Open());
  for (const char* item : {"1", "25", "2", "3", "4"}) old_pool.Append(stream, item);
  const Model model =
      Must(Model::From(RandomModel({.dim = 8, .max_len = 3}, 10), {.exclude_seen = true}));
  StreamPool pool(model);
  const Recommendation answer = pool.Recommend(Must(pool.Restore(old_pool.Save(stream))), kAll);
  EXPECT_EQ(answer.unknown_events, 1);
  ExpectAlike(answer, model.Recommend({"1", "2", "3", "4"}, kAll));
}

TEST(SavedStreamTest, KeepsItsFormatAndRefusesDamage) {
  StreamPool pool(Must(Model::Load(SourcePath("tests/stored/2"))));
  const std::string saved = Contents(SourcePath("tests/stored/2/stream.bin"));
  const Stream stream = Must(pool.Restore(saved));
  EXPECT_EQ(pool.WindowOf(stream), 6);
  EXPECT_EQ(pool.Save(stream), saved);
  for (size_t i = 0; i < saved.size(); ++i) {
    std::string damaged = saved;
    damaged[i] ^= 2;
    EXPECT_FALSE(pool.Restore(damaged).ok()) << i;
    EXPECT_FALSE(pool.Restore(saved.substr(0, i)).ok()) << i;
  }
  EXPECT_EQ(Outcome(pool.Restore("{}")), "these bytes are not a saved stream");
  EXPECT_THAT(Outcome(pool.Restore(saved + "\n")), HasSubstr("damaged or cut short"));
  EXPECT_THAT(Outcome(pool.Restore(std::string(saved).replace(8, 1, "\3"))),
              HasSubstr("version 3"));
  EXPECT_EQ(pool.open_streams(), 1);
}

TEST(SavedStreamTest, GivesTheNextModelTheEventsThatThisOneSkipped) {
  const Model next = Knowing(60);
  StreamPool old_pool(Knowing(30), {.slots = 2, .slide = 1});
  StreamPool pool(next, {.slots = 1, .slide = 1});
  const Stream stream = Must(old_pool.Open());
  Random random(1);
  Request whole;
  for (int64_t event = 0; event < 50; ++event) {
    // No item repeats, and neither model knows those from 60 on. The first event has no time.
    whole.history.push_back(std::to_string((30 + event * 37) % 70));
    whole.times.push_back(event < 2 ? 500 : whole.times.back() + random.Below(10'000));
    old_pool.Append(stream, whole.history.back(),
                    event == 0 ? std::nullopt : std::optional(whole.times.back()));

    const Stream restored = Must(pool.Restore(old_pool.Save(stream)));
    const Recommendation answer = pool.Recommend(restored, kAll);
    ExpectAlike(answer, next.Answer(whole, kAll));
    EXPECT_EQ(answer.unknown_events, next.Answer(whole, 1).unknown_events);
    pool.Close(restored);

    const Stream copy = Must(old_pool.Restore(old_pool.Save(stream)));
    EXPECT_EQ(old_pool.Save(copy), old_pool.Save(stream));
    old_pool.Close(copy);
  }
}

TEST(SavedStreamTest, FindsAnIdAsAHistoryDoesHoweverItIsSpelt) {
  const Model model = Knowing(30);
  StreamPool pool(model, {.slots = 2});
  const Stream stream = Must(pool.Open());
  const std::vector<std::string> history = {"3", "17.0", "017"};
  for (const std::string& item : history) pool.Append(stream, item);
  for (const Stream same : {stream, Must(pool.Restore(pool.Save(stream)))}) {
    ExpectAlike(pool.Recommend(same, kAll), model.Recommend(history, kAll));
    EXPECT_EQ(pool.Recommend(same, 1).unknown_events, model.Recommend(history, 1).unknown_events);
  }
}

TEST(SavedStreamTest, ComesBackWholeFromAModelWithFewerItems) {
  const Model model = Knowing(60);
  StreamPool pool(model, {.slots = 2});
  const Stream stream = Must(pool.Open());
  for (int item = 59; item > 0; item -= 3) pool.Append(stream, std::to_string(item), 9000 - item);
  StreamPool smaller(Knowing(10), {.slots = 1});
  const Stream back = Must(pool.Restore(smaller.Save(Must(smaller.Restore(pool.Save(stream))))));
  EXPECT_EQ(pool.Save(back), pool.Save(stream));
}

TEST(SavedStreamTest, KeepsOnlyTheLatestOfAFloodOfUnknownItems) {
  StreamPool old_pool(Knowing(10), {.slots = 2});
  const Stream stream = Must(old_pool.Open());
  std::vector<std::string> history;
  for (int item = 10; item < 5000; ++item) history.push_back(std::to_string(item));
  history.emplace_back(100'000, 'x');
  for (const std::string& item : history) old_pool.Append(stream, item);
  const std::string saved = old_pool.Save(stream);
  EXPECT_LT(saved.size(), 40'000);
  EXPECT_EQ(old_pool.Recommend(stream, 1).unknown_events, history.size());

  const Stream at_once = Must(old_pool.Open());
  std::vector<StreamEvent> events;
  events.reserve(history.size());
  for (const std::string& item : history) events.push_back({at_once, item});
  old_pool.AppendEach(events);
  EXPECT_EQ(old_pool.Save(at_once), saved);

  const Model next = Knowing(5000);
  StreamPool pool(next, {.slots = 1, .slide = 1});
  ExpectAlike(pool.Recommend(Must(pool.Restore(saved)), kAll),
              next.Recommend({history.end() - 2049, history.end()}, kAll));
}

TEST(SavedStreamTest, OneUnknownItemDoesNotCrowdOutAnother) {
  StreamPool old_pool(Knowing(10), {.slots = 1});
  const Stream stream = Must(old_pool.Open());
  old_pool.Append(stream, "25");
  old_pool.AppendEach(std::vector<StreamEvent>(5000, {stream, "home page"}));
  old_pool.Append(stream, "3");
  StreamPool pool(Knowing(30), {.slots = 1});
  const Recommendation answer = pool.Recommend(Must(pool.Restore(old_pool.Save(stream))), kAll);
  EXPECT_THAT(answer.Ids(), AllOf(::testing::SizeIs(28), Not(::testing::Contains("25"))));
  EXPECT_EQ(answer.unknown_events, 5000);
}

}  // namespace
}  // namespace reel
