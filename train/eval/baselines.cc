#include "reel/train/eval/baselines.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "reel/models/classical.h"

namespace reel::internal {
namespace {

// Each user's difference between two rankers.
class Differences {
 public:
  void Add(double difference) {
    ++count_;
    sum_ += difference;
    squares_ += difference * difference;
  }

  // By the normal approximation. One user says nothing of the spread.
  Lead Summary() const {
    constexpr double kZ = 1.96;
    const double mean = sum_ / count_;
    const double variance = count_ > 1 ? std::max(squares_ - sum_ * mean, 0.0) / (count_ - 1) : 1;
    return {.mean = mean, .margin = kZ * std::sqrt(variance / count_)};
  }

 private:
  double count_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

}  // namespace

Baseline Compare(const Contest& contest, const char* name, const Evaluator::Result& result) {
  const Evaluator& test = contest.test;
  Differences all;
  Differences on_repeats;
  Differences on_new_items;
  for (int64_t user = 0; user < contest.by_model.users(); ++user) {
    const std::span had = test.events().histories[user].items;
    const std::span wanted = test.WantedBy(user);
    double repeats = 0;
    double new_items = 0;
    for (size_t target = 0; target < wanted.size(); ++target) {
      const double gain = DecidingGain(contest.by_model.Of(user), target, test.scoring()) -
                          DecidingGain(result.ranks.Of(user), target, test.scoring());
      if (gain != 0) (std::ranges::count(had, wanted[target]) > 0 ? repeats : new_items) += gain;
    }
    all.Add(repeats + new_items);
    on_repeats.Add(repeats);
    on_new_items.Add(new_items);
  }
  return {.name = name,
          .test = result.metrics,
          .lead = all.Summary(),
          .lead_on_repeats = on_repeats.Summary(),
          .lead_on_new_items = on_new_items.Summary()};
}

std::vector<Baseline> ClassicalBaselines(const Contest& contest, const Evaluator& validation) {
  struct Method {
    const char* name;
    float rules;
    std::vector<float> frequencies;
  };
  const std::array methods = {Method{"personal frequency", 0, {1}},
                              Method{"sequential rules", 1, {0}},
                              Method{"frequency and rules", 1, {0.3F, 1, 3}}};
  const SequentialRules rules(contest.split, contest.threads);
  Classical ranker(rules, contest.split.TrainingCounts());
  std::vector<Baseline> baselines;
  for (const Method& method : methods) {
    Classical::Options best;
    double best_score = -1;
    for (const float decay : {0.7F, 0.3F, 0.95F}) {
      for (const float frequency : method.frequencies) {
        const Classical::Options options = {.frequency = frequency,
                                            .rules = method.rules,
                                            .decay = decay,
                                            .pace = contest.split.pace(),
                                            .exclude_seen = contest.exclude_seen,
                                            .threads = contest.threads};
        ranker.set_options(options);
        const double score = validation.Score(ranker).metrics.Deciding().value;
        if (score <= best_score) continue;
        best = options;
        best_score = score;
      }
    }
    ranker.set_options(best);
    baselines.push_back(Compare(contest, method.name, contest.test.Score(ranker)));
  }
  return baselines;
}

}  // namespace reel::internal
