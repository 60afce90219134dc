#include "reel/serve/user_streams.h"

#include <map>
#include <thread>

#include "reel/data/read/log_builder.h"
#include "reel/tests/serve/models.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

Model UsersModel(ModelConfig config = {}, int items = 30, Device device = Device::Cpu()) {
  config.dim = 8;
  config.blocks = 1;
  config.max_len = items / 5;
  return Must(Model::From(RandomModel(config, items),
                          {.device = device, .exclude_seen = !config.has_repeats()}));
}

// That of a stream which is given the whole history at once.
Recommendation OfAFreshStream(const Model& model,
                              const std::multimap<int64_t, std::string>& events) {
  StreamPool pool(model, {.slots = 1, .graph = false});
  const Stream stream = Must(pool.Open());
  for (const auto& [time, item] : events) pool.Append(stream, item, time);
  return pool.Recommend(stream, kAll);
}

void Add(UserStreams& users, const UserEvent& event) {
  EXPECT_EQ(Outcome(users.Append(event)), "OK");
}

REEL_TEST_ON_EACH_DEVICE(UserStreamsTest);

TEST_P(UserStreamsTest, AnswerAsFreshStreamsThroughEvictionsLateEventsAndNewModels) {
  for (const ModelConfig& config : {ModelConfig{},
                                    {.time_anchor = TimeAnchor::kRequest},
                                    {.repeats = Toggle::kOn, .visits = true}}) {
    Random random(1);
    std::map<std::string, std::multimap<int64_t, std::string>> histories;
    LogBuilder past;
    for (int64_t time = 0; time < 24; time += 2) {
      const auto event =
          histories[std::to_string(time % 3)].emplace(time, std::to_string(time * 2));
      past.Add(std::to_string(time % 3), event->second, {time});
    }
    // The second knows more items, and sees more events.
    const std::array models = {UsersModel(config, 30, GetParam()),
                               UsersModel(config, 45, GetParam())};
    UserStreams users(models[0], {.slots = 3, .past = past.Build()});
    for (int64_t round = 0; round <= 60; ++round) {
      if (round % 20 == 19) users.MoveTo(models[(round / 20 + 1) % 2]);
      for (int event = 0; event < 2; ++event) {
        const std::string user = std::to_string(random.Below(5));
        const int64_t time = 1 + 2 * (random.Below(6) == 0 ? random.Below(20) : 20 + round / 2);
        Add(users,
            {user, histories[user].emplace(time, std::to_string(random.Below(45)))->second, time});
      }
      std::vector<UserQuestion> questions(round % 3 == 0 ? 7 : 1);
      for (UserQuestion& question : questions) question = {{std::to_string(random.Below(6))}, kAll};
      const auto answers = users.AnswerEach(questions);
      for (size_t i = 0; i < questions.size(); ++i) {
        const Recommendation expected =
            OfAFreshStream(users.model(), histories[questions[i].request.user]);
        ExpectAlike(Must(answers[i]), expected);
        EXPECT_EQ(Must(answers[i]).unknown_events, expected.unknown_events);
      }
    }
    EXPECT_EQ(users.counts().cached_users, 3);
  }
}

TEST_P(UserStreamsTest, ScoreAndGiveVectorsAsTheModelDoes) {
  const Model model = UsersModel({}, 30, GetParam());
  UserStreams users(model, {.slots = 1});
  Add(users, {"7.0", "1"});
  Add(users, {"7", "2"});
  using ::testing::FloatNear;
  using ::testing::Pointwise;
  EXPECT_THAT(Must(users.Score({"7"}, {"3", "1"})).values,
              Pointwise(FloatNear(2e-4), model.Score({{"1", "2"}}, {"3", "1"}).values));
  EXPECT_THAT(Must(users.UserVector({"7.0"})),
              Pointwise(FloatNear(2e-4), Must(model.UserVector({{"1", "2"}}))));
  EXPECT_TRUE(absl::IsNotFound(users.UserVector({"8"}).status()));
  EXPECT_THAT(Outcome(users.Score({"7", 100}, {"3"})), HasSubstr("needs those of the events"));
}

TEST(UserMemoryTest, ForgetsTheLeastRecentlyUsedButNotTheirPast) {
  const Model model = UsersModel();
  LogBuilder past;
  past.Add("user1", "9");
  UserStreams users(model, {.slots = 2, .max_event_bytes = 2000, .past = past.Build()});
  for (int user = 0; user < 50; ++user) {
    Add(users, {"user" + std::to_string(user), "1"});
    ExpectAlike(users.Recommend("user0", kAll), model.Recommend({"1"}, kAll));
    if (user == 1) ExpectAlike(users.Recommend("user1", kAll), model.Recommend({"9", "1"}, kAll));
    EXPECT_LE(users.counts().event_bytes, 2000);
  }
  EXPECT_EQ(users.counts().users + users.counts().forgotten_users, 50);
  ExpectAlike(users.Recommend("user1", kAll), model.Recommend({"9"}, kAll));
  EXPECT_TRUE(users.Recommend("user2", 3).by_popularity);
  EXPECT_FALSE(users.Recommend("user49", 3).by_popularity);
}

TEST(UserMemoryTest, KeepsTheLatestOfAnEndlessHistory) {
  const Model model = UsersModel();
  UserStreams users(model, {.slots = 1, .slide = 1});
  Add(users, {"bot", "1"});
  EXPECT_EQ(users.Recommend("bot", kAll).items.size(), 29);
  const std::string unknown(1000, 'x');
  for (int event = 0; event < 3000; ++event) Add(users, {"bot", unknown});
  Add(users, {"bot", "2"});
  EXPECT_LT(users.counts().event_bytes, 3 * UserStreams::kMostBytesOfOne);
  ExpectAlike(users.Recommend("bot", kAll), model.Recommend({"2"}, kAll));
}

TEST(UserEventTest, CountsOnceIfThePastHasItAndMayBeOnlySeenOrCollapsed) {
  const Model model = UsersModel();
  LogBuilder past;
  past.Add("ann", "1", {10});
  UserStreams users(model, {.slots = 1, .past = past.Build(), .collapse_repeats = true});
  for (const UserEvent& event : {UserEvent{"ann", "2", 20},
                                 {"ann", "1", 10},
                                 {"ann", "2", 25},
                                 {.user = "ann", .item = "3", .only_seen = true}})
    Add(users, event);
  ExpectAlike(users.Recommend("ann", kAll),
              model.Answer({{"1", "2"}, {10, 20}}, kAll, {model.items(), {.deny = {"3"}}}));
  EXPECT_EQ(users.LastTime("ann"), 25);
  EXPECT_THAT(Outcome(users.Append({"", "1"})), HasSubstr("from 1 to 1024 bytes"));
  EXPECT_THAT(Outcome(users.Append({"ann", "1", 1'700'000'000'000})), HasSubstr("milliseconds"));
}

TEST_P(UserStreamsTest, ServeManyThreadsWhileTheModelChanges) {
  const Model model = UsersModel({}, 30, GetParam());
  UserStreams users(model, {.slots = 2, .slide = 1});
  const auto work = [&](const std::string& user) {
    std::vector<std::string> history;
    for (int event = 0; event < 25; ++event) {
      Add(users, {user, history.emplace_back(std::to_string(event))});
      Add(users, {"shared", history.back()});
      const auto answers =
          users.AnswerEach(std::vector<UserQuestion>{{{"shared"}}, {{user}, kAll}});
      ExpectAlike(Must(answers[1]), model.Recommend(history, kAll));
    }
  };
  std::vector<std::jthread> threads;
  for (const char* user : {"a", "b", "c", "d"}) threads.emplace_back(work, user);
  for (int move = 0; move < 10; ++move) users.MoveTo(UsersModel({}, 30, GetParam()));
}

}  // namespace
}  // namespace reel
