#include "reel/data/batcher.h"
#include "reel/data/read/log_builder.h"
#include "reel/models/classical.h"
#include "reel/models/objective.h"
#include "reel/models/scorer.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// Four visits of three lines, for each of three users.
Log Baskets() {
  Random random(2);
  LogBuilder builder;
  for (int line = 0; line < 36; ++line)
    builder.Add(std::to_string(line / 12), std::to_string(random.Below(12)), {1000 * (line / 3)});
  return builder.Build();
}

ModelConfig ForBaskets() {
  return {.dim = 8,
          .blocks = 1,
          .heads = 1,
          .max_len = 4,
          .ffn = 1,
          .dropout = 0,
          .cosine = 0.5,
          .repeats = Toggle::kOn,
          .prior = 0.5,
          .visits = true};
}

Batch AllOfBaskets(const Log& log, const ModelConfig& config, const BatchPlan& crops) {
  return Batcher(Split(log, {.pace = config.pace()}).Whole(),
                 {.max_len = 4, .batch_tokens = 12, .window = 2, .repeats = config.has_repeats()})
      .Pack(crops);
}

TEST(RepeatsTest, TheObjectiveHasGradients) {
  const Log log = Baskets();
  for (const Toggle repeats : {Toggle::kOn, Toggle::kOff}) {
    ModelConfig config = ForBaskets();
    config.repeats = repeats;
    config.prior = 0;  // the priors are weights without a gradient
    Recommender model(config, log.items().size());
    Objective objective(model, {.top_window = 2,
                                .top_shares_head = repeats == Toggle::kOn,
                                .exclude_seen = repeats == Toggle::kOn ? Toggle::kOff : Toggle::kOn,
                                .smoothing = 0.1});
    const Batch batch = AllOfBaskets(log, config, {{0, 0, 3}, {2, 1, 2}});
    EXPECT_THAT(GradCheckModule(objective, [&] { return objective(batch, {}).Total(); }, {},
                                {.most_elements = 16}),
                Passes());
  }
}

TEST(RepeatsTest, TheLossIsThatOfTheScoresThatRank) {
  const Log log = Baskets();
  const int64_t items = log.items().size();
  Recommender model(ForBaskets(), items);
  for (const auto& [name, weight] : model.Weights())
    weight.AddFrom(RandomNormal(weight.shape(), 0.2));
  const History history = log.history(1);
  const Scorer scorer(model, {});
  const double expected = SumOver(3, [&](int64_t row) {
    const History before = history.Slice(0, 3 * (row + 1));
    std::vector<double> scores(items);
    const BestItems best = scorer.Best({&before, 1}, items, {});
    for (const auto [item, score] : best.front()) scores[item] = score;
    const double log_sum =
        std::log(SumOver(items, [&](int64_t item) { return std::exp(scores[item]); }));
    std::vector<int32_t> next;
    ForBaskets().pace().Read(history, before.size(), next);
    return log_sum - SumOver(std::ssize(next), [&](int64_t i) { return scores[next[i]]; }) /
                         static_cast<double>(next.size());
  });
  const Batch batch = AllOfBaskets(log, ForBaskets(), {{1, 0, 3}});
  EXPECT_NEAR(Objective(model, {.top_weight = 0})(batch, {}).Total().Item(), expected / 3, 1e-4);
}

TEST(RepeatsTest, CountWhatLiesBeforeTheWindow) {
  ModelConfig config = ForBaskets();
  config.visits = false;
  const Recommender model(config, 10);
  const std::vector<int32_t> items = {7, 7, 7, 7, 7, 7, 1, 2, 3, 4};
  const Scorer scorer(model, {});
  const auto score_of_seven = [&](const History& history) {
    const BestItems best = scorer.Best({&history, 1}, 10, {});
    return std::ranges::find(best.front(), 7, &ScoredIndex::item)->score;
  };
  EXPECT_GT(score_of_seven({items}), score_of_seven({std::span(items).last(4)}) + 3);
}

TEST(ClassicalTest, RanksByFrequencyByRulesOrByBoth) {
  LogBuilder builder;
  for (int user = 0; const std::string_view history : {"ab", "ab", "ac", "d", "d", "d", "d", "e"}) {
    for (const char item : history) builder.Add(std::to_string(user), std::string(1, item));
    ++user;
  }
  const Log log = builder.Build();
  const Split split(log);
  const SequentialRules rules(split);
  Classical ranker(rules, split.TrainingCounts());
  const std::vector<int32_t> items = {4, 4, 4, 0};
  const History history = {items};
  const auto order = [&](const Classical::Options& options) {
    ranker.set_options(options);
    std::string letters;
    const BestItems best = ranker.Best({&history, 1}, 5, {});
    for (const ScoredIndex entry : best.front()) {
      letters += log.items()[entry.item];
      EXPECT_THAT(ranker.Rank({&history, 1}, {&entry.item, 1}), ElementsAre(letters.size()));
    }
    return letters;
  };
  EXPECT_EQ(order({.frequency = 1}), "eadbc");
  EXPECT_EQ(order({.frequency = 1, .decay = 0.3F}), "aedbc");
  EXPECT_EQ(order({.rules = 1}), "bcdae");
  EXPECT_EQ(order({.frequency = 0.6F, .rules = 1}), "becad");
  EXPECT_EQ(order({.frequency = 1, .rules = 1, .exclude_seen = true}), "bcd");
}

}  // namespace
}  // namespace reel
