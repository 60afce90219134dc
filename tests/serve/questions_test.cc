// AnswerEach and ScoreEach, whose requests each have their own lists and their own status.
#include "reel/tests/serve/models.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

std::vector<std::string> SomeIds(int64_t count, int items, Random& random) {
  std::vector<std::string> ids(count);
  for (std::string& id : ids) id = std::to_string(random.Below(items + 2));
  return ids;
}

// Many of the denied items are among the user's own, and among the best.
std::vector<Question> RandomQuestions(const Model& model) {
  Random random(1);
  const int items = model.items().size();
  std::vector<Question> questions(24);
  for (Question& question : questions) {
    question = {{.history = SomeIds(random.Below(5), items, random)}, 1 + random.Below(12)};
    auto& [allow, deny] = question.lists;
    if (random.Below(3) == 0) allow = SomeIds(random.Below(20), items, random);
    if (random.Below(4) == 0) continue;
    deny = model.Answer(question.request, 1 + random.Below(5)).Ids();
    if (!question.request.history.empty()) deny.push_back(question.request.history[0]);
  }
  return questions;
}

// From the whole ranking, without any list.
Recommendation ByFiltering(const Model& model, const Question& question) {
  Recommendation all = model.Answer(question.request, model.items().size());
  const ItemLists& lists = question.lists;
  std::erase_if(all.items, [&](const Recommendation::Item& item) {
    return std::ranges::count(lists.deny, item.id) > 0 ||
           (lists.allow && std::ranges::count(*lists.allow, item.id) == 0);
  });
  all.items.resize(std::min(std::ssize(all.items), question.k));
  return all;
}

REEL_TEST_ON_EACH_DEVICE(QuestionsTest);

TEST_P(QuestionsTest, EachGetsTheWholeRankingLessItsOwnLists) {
  for (const auto& [items, repeats, excludes] : {std::tuple(30, Toggle::kOff, true),
                                                 {30, Toggle::kOn, false},
                                                 {700, Toggle::kOff, false},
                                                 {700, Toggle::kOn, false}}) {
    const Model model =
        Must(Model::From(RandomModel({.dim = 8, .blocks = 1, .repeats = repeats}, items),
                         {.device = GetParam(), .exclude_seen = excludes}));
    const std::vector<Question> questions = RandomQuestions(model);
    StreamPool pool(model, {.slots = std::ssize(questions)});
    std::vector<StreamQuestion> streamed;
    for (const auto& [request, k, lists] : questions) {
      streamed.push_back({{Must(pool.Open())}, k, lists});
      for (const std::string& id : request.history) pool.Append(streamed.back().request.stream, id);
    }
    streamed.push_back(streamed[1]);

    const auto answers = model.AnswerEach(questions);
    const auto from_streams = pool.AnswerEach(streamed);
    for (size_t i = 0; i < questions.size(); ++i) {
      const Recommendation expected = ByFiltering(model, questions[i]);
      ExpectAlike(Must(answers[i]), expected);
      ExpectAlike(Must(from_streams[i]), expected);
      // Alone, it takes another path on the CPU.
      ExpectAlike(Must(model.AnswerEach({&questions[i], 1})[0]), expected);
    }
    ExpectAlike(Must(from_streams.back()), Must(answers[1]));
  }
}

TEST_P(QuestionsTest, DenialsHoldOnTheTensorCoresOfALargeCatalogue) {
  const Model model = Must(Model::From(RandomModel({.dim = 16, .blocks = 1}, 40'000),
                                       {.device = GetParam(), .precision = DType::kBF16}));
  std::vector<Question> questions = {{{{"1"}}, 6}, {{{"2", "3"}}, 6}, {{{"4"}}, 6}};
  const auto before = model.AnswerEach(questions);
  for (size_t i = 0; i < 2; ++i) questions[i].lists.deny = {Must(before[i]).items[i].id};
  const auto after = model.AnswerEach(questions);
  for (size_t i = 0; i < 2; ++i) {
    std::vector<std::string> rest = Must(before[i]).Ids();
    std::erase(rest, questions[i].lists.deny[0]);
    rest.push_back(Must(after[i]).items.back().id);
    EXPECT_EQ(Must(after[i]).Ids(), rest);
  }
  EXPECT_EQ(Must(after[2]).Ids(), Must(before[2]).Ids());
}

TEST(FaultyQuestionTest, GetsAnErrorAndSpoilsNoOther) {
  const Model model = Must(Model::From(RandomModel({.dim = 8, .blocks = 1})));
  const Request sound = {.history = {"1", "2"}, .times = {5, 6}};
  const std::vector<Question> questions = {{{{"1", "2"}, {6, 5}}},
                                           {sound, 0},
                                           {sound, 3},
                                           {{{"1"}, {1'700'000'000'000}}},
                                           {{.history = {"1"}, .time = 7}},
                                           {sound, 3, {.deny = model.Recommend({}, kAll).Ids()}}};
  const auto answers = model.AnswerEach(questions);
  EXPECT_THAT(Outcome(answers[0]), HasSubstr("oldest first"));
  EXPECT_THAT(Outcome(answers[1]), HasSubstr("k must be positive"));
  ExpectAlike(Must(answers[2]), model.Answer(sound, 3));
  EXPECT_THAT(Outcome(answers[3]), HasSubstr("milliseconds"));
  EXPECT_THAT(Outcome(answers[4]), HasSubstr("needs those of the events"));
  EXPECT_THAT(Must(answers[5]).items, IsEmpty());

  const auto scores =
      model.ScoreEach(std::vector<Offer>{{questions[0].request, {"3"}}, {sound, {"4", "5"}}});
  EXPECT_THAT(Outcome(scores[0]), HasSubstr("oldest first"));
  EXPECT_EQ(Must(scores[1]).values, model.Score(sound, {"4", "5"}).values);
}

TEST(DenialTest, TakesNoListOfTheOtherItems) {
  const Model model = Must(Model::From(RandomModel({.dim = 8, .blocks = 1})));
  const Shortlist among(model.items(), {.deny = {"0", "unheard of"}});
  EXPECT_FALSE(among.subset().listed);
  EXPECT_THAT(among.denied(), ElementsAre(0));
}

}  // namespace
}  // namespace reel
