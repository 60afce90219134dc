#include "reel/train/recipes.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "reel/core/internal/math.h"
#include "reel/core/internal/status.h"
#include "reel/train/first_recipe.h"
#include "reel/train/searchable_keys.h"
#include "reel/train/work.h"

namespace reel::internal {
namespace {

constexpr size_t kMostTrials = 8;
// With fewer, validation cannot tell two recipes apart, or two epochs.
constexpr int64_t kUsersToSearch = 500;
constexpr int64_t kUsersToChooseEpoch = 2000;
constexpr int64_t kEventsToLeanOnId = 30;
constexpr double kLongestHalfLife = 0.625;

using Change = void (*)(RunConfig&);

// To three decimals, for people to read.
double Times(double value, double factor) { return std::round(1000 * value * factor) / 1000; }

// A shorter run has less to fear from overfitting.
void Shorten(RunConfig& config, int64_t least) {
  if (config.train.epochs <= least) return;
  config.train.epochs = std::max(config.train.epochs * 5 / 6, least);
  config.model.dropout = std::max(Times(config.model.dropout, 0.95), 0.1);
}

void Narrow(RunConfig& config, int64_t dim) {
  if (config.model.dim <= dim) return;
  config.model.dim = dim;
  config.model.heads = std::max<int64_t>(dim / 64, 1);
  config.model.dropout = std::max(Times(config.model.dropout, 0.75), 0.1);
}

void Sample(RunConfig& config, int64_t negatives) {
  config.sampled = Toggle::kOn;
  config.negatives.count = negatives;
}

// The savings that cost least accuracy come first. Each is made for as long as it saves work.
constexpr std::array<Change, 12> kSavings = {
    [](RunConfig& config) { Shorten(config, 30); },
    [](RunConfig& config) { config.model.blocks = std::min<int64_t>(config.model.blocks, 2); },
    [](RunConfig& config) { Shorten(config, 18); },
    [](RunConfig& config) { Narrow(config, 128); },
    [](RunConfig& config) { Sample(config, 1024); },
    [](RunConfig& config) { std::erase(config.model.branches, "ffn"); },
    [](RunConfig& config) { config.model.blocks = 1; },
    [](RunConfig& config) { Sample(config, 512); },
    [](RunConfig& config) { Shorten(config, 6); },
    [](RunConfig& config) { config.model.max_len = std::min<int64_t>(config.model.max_len, 50); },
    [](RunConfig& config) { Narrow(config, 64); },
    [](RunConfig& config) { Shorten(config, 1); }};

// What the search tries. A move that wins is made again. The first all but ignores the features of
// items, in case they tell nothing, and the others are pairs that go opposite ways.
constexpr std::array<Change, 11> kMoves = {
    [](RunConfig& config) { config.model.id_events = 0.1; },
    [](RunConfig& config) { config.model.rank.weight = Times(config.model.rank.weight, 0.4); },
    [](RunConfig& config) {
      config.model.rank.weight = std::min(Times(config.model.rank.weight, 2.5), 100.0);
    },
    [](RunConfig& config) {
      double& half_life = config.train.half_life;
      half_life = half_life == 0 ? kLongestHalfLife : std::max(Times(half_life, 0.4), 0.1);
    },
    [](RunConfig& config) {
      double& half_life = config.train.half_life;
      half_life = half_life < kLongestHalfLife ? Times(half_life, 2.5) : 0;
    },
    [](RunConfig& config) {
      config.model.cosine = Times(config.model.cosine, config.model.cosine < 0.3 ? 0.75 : 0.5);
    },
    [](RunConfig& config) {
      config.model.cosine = Times(config.model.cosine, config.model.cosine < 0.25 ? 1.33 : 2);
    },
    [](RunConfig& config) { config.train.epochs = CeilDiv(config.train.epochs, 2); },
    [](RunConfig& config) { config.train.epochs *= 2; },
    [](RunConfig& config) { config.model.dropout = Times(config.model.dropout, 0.6); },
    [](RunConfig& config) {
      config.model.dropout = std::min(Times(config.model.dropout, 1.3), 0.7);
    }};

double DefaultBudget(const Log& log, bool for_gpu) {
  const auto events = static_cast<double>(log.events());
  return for_gpu ? 40 * std::sqrt(std::max(events / 1e6, 1.0)) : 150 * std::sqrt(events / 1e5);
}

// A model is for what comes after its log, and old targets would speak against recent events. So
// recipes are scored on the later half of the validation targets, if those are enough.
Split WithLaterTargets(const Split& split) {
  const std::vector<History> histories = split.HoldOut(HeldOut::kValidation).histories;
  std::vector<int64_t> times(histories.size());
  std::ranges::transform(histories, times.begin(),
                         [](const History& history) { return history.request_time.value_or(0); });
  const int64_t kept = std::max(std::ssize(times) / 2, kUsersToChooseEpoch / 2);
  if (std::ssize(times) <= kept) return split;
  std::ranges::nth_element(times, times.end() - kept);
  return split.Since(times.end()[-kept]);
}

// Whether the log has features of items, and so few events of each that they would be relied on.
bool LeansOnFeatures(const Log& log) {
  return !log.arrays().item_table.empty() && log.events() < kEventsToLeanOnId * log.items().size();
}

// The open keys in which `now` differs from `before`, or without that all of them.
std::string Describe(RunConfig now, std::optional<RunConfig> before = std::nullopt) {
  const std::map<std::string, std::string> values = ConfigSchema(now).Values();
  std::map<std::string, std::string> old;
  if (before) old = ConfigSchema(*before).Values();
  std::string text;
  for (const std::string& key : now.search.keys) {
    if (key == "rank.weight" && now.model.rank.labels.empty()) continue;
    if (values.at(key) != old[key]) text += Text(text.empty() ? "" : " ", key, "=", values.at(key));
  }
  return text;
}

}  // namespace

RecipeSearch::RecipeSearch(const RunConfig& open, const Split& split, bool for_gpu)
    : split_(split),
      scored_(WithLaterTargets(split)),
      for_gpu_(for_gpu),
      budget_(open.search.budget > 0 ? open.search.budget : DefaultBudget(split.log(), for_gpu)),
      validated_users_(split.CountTargets(HeldOut::kValidation)) {
  if (open.validation_users > 0)
    validated_users_ = std::min(validated_users_, open.validation_users);
  best_ = Adopt(FirstRecipe(open, split, for_gpu), open);
  Shrink();
}

RunConfig RecipeSearch::Adopt(const RunConfig& wanted, RunConfig from) const {
  RunConfig source = wanted;
  const std::vector<std::string> open = from.search.keys;
  for (const std::string& key : SearchableKeys()) {
    if (std::ranges::count(open, key) == 0) continue;
    // It follows from the epochs, which may be the user's.
    source.train.eval_every =
        CeilDiv(from.train.epochs, validated_users_ < kUsersToChooseEpoch ? 1 : 3);
    from =
        WithOverrides(from, {Text(key, "=", ConfigSchema(source).Values().at(key))}).value_or(from);
  }
  return Resolve(from, split_);
}

double RecipeSearch::WorkOfRefit(const RunConfig& recipe) const {
  return recipe.train.refit ? WorkOf(recipe, split_.Whole(), for_gpu_) : 0;
}

void RecipeSearch::Shrink() {
  const auto work_of = [&](const RunConfig& recipe) {
    return WorkOf(recipe, split_, for_gpu_) + WorkOfRefit(recipe);
  };
  double work = work_of(best_);
  for (const Change save : kSavings) {
    while (work > budget_) {
      RunConfig cheaper = best_;
      save(cheaper);
      cheaper = Adopt(cheaper, best_);
      const double less = work_of(cheaper);
      if (less >= work) break;
      best_ = cheaper;
      work = less;
    }
  }
}

std::optional<RunConfig> RecipeSearch::FindMove() {
  for (; move_ < kMoves.size() && tried_.size() < kMostTrials; ++move_) {
    RunConfig moved = best_;
    kMoves[move_](moved);
    if (!split_.log().has_times()) moved.train.half_life = best_.train.half_life;
    if (!LeansOnFeatures(split_.log())) moved.model.id_events = best_.model.id_events;
    // A temperature hardly matters to labels.
    if (best_.model.rank.labels.empty()) {
      moved.model.rank = best_.model.rank;
    } else {
      moved.model.cosine = best_.model.cosine;
    }
    moved = Adopt(moved, best_);
    if (tried_.contains(Describe(moved))) continue;
    if (WorkOf(moved, split_, for_gpu_) + std::max(WorkOfRefit(moved), WorkOfRefit(best_)) <=
        budget_)
      return moved;
  }
  return std::nullopt;
}

std::optional<Recipe> RecipeSearch::Next() {
  const bool is_first = tried_.empty();
  if (is_first) {
    tried_.insert(Describe(best_));
    budget_ -= WorkOf(best_, split_, for_gpu_);
    if (validated_users_ < kUsersToSearch || !FindMove()) return std::nullopt;
    latest_ = best_;
    return Recipe{latest_, Describe(latest_)};
  }
  const std::optional<RunConfig> moved = FindMove();
  if (!moved) return std::nullopt;
  latest_ = *moved;
  tried_.insert(Describe(latest_));
  budget_ -= WorkOf(latest_, split_, for_gpu_);
  return Recipe{latest_, Describe(latest_, best_)};
}

bool RecipeSearch::Wins(double score) {
  if (best_score_) {
    // About the standard error of the difference between two like models.
    const int64_t users = std::min(validated_users_, scored_.CountTargets(HeldOut::kValidation));
    const std::string metric = best_.BlankMetrics().Deciding().name;
    const double spread =
        metric.ends_with("log_loss") ? 0.1 * score : 0.3 * std::sqrt(score * (1 - score));
    const double gain = Metric{metric, score}.Merit() - Metric{metric, *best_score_}.Merit();
    if (std::isnan(gain) || gain <= spread / std::sqrt(static_cast<double>(users))) return false;
  }
  best_ = latest_;
  best_score_ = score;
  return true;
}

}  // namespace reel::internal
