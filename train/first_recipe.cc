#include "reel/train/first_recipe.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace reel::internal {
namespace {

// Of the training events, but for the days that the whole log spans.
struct LogSize {
  explicit LogSize(const Split& split) : items(split.log().items().size()) {
    for (int32_t user = 0; user < split.log().users().size(); ++user) {
      const History history = split.Training(user);
      users += history.size() > 0 ? 1 : 0;
      events += static_cast<double>(history.size());
      steps += static_cast<double>(split.pace().Count(history));
    }
    const auto [first, last] = split.log().time_range().value_or(std::pair(0, 0));
    days = (static_cast<double>(last) - static_cast<double>(first)) / 86'400;
  }

  // The steps that predict another.
  double rows() const { return std::max(steps - users, 1.0); }

  double items;
  double users = 0;
  double events = 0;
  double steps = 0;
  double days = 0;
};

// A power of two that gives an epoch about 60 steps or more.
int64_t BatchFor(const LogSize& size, int64_t least) {
  constexpr int64_t kMost = 16384;
  const auto rows = static_cast<uint64_t>(size.rows() / 56);
  return std::clamp(static_cast<int64_t>(std::bit_floor(rows)), least, kMost);
}

// What is in a basket is mostly what its user has had, or what is popular. There are few rows to
// learn the rest from, so its scores get a high temperature, and a small log hardly moves them.
void ForBaskets(const LogSize& size, RunConfig& config) {
  const double ample = std::min(size.rows() / 10'000, 1.0);
  config.model.dim = size.rows() < 500'000 ? 64 : 128;
  config.model.blocks = size.rows() < 500'000 ? 1 : 2;
  config.model.max_len = 30;
  config.model.dropout = 0.2;
  config.model.cosine = size.rows() < 20'000 ? 1 : 0.5;
  config.model.prior = 0.75;
  config.train.batch_tokens = std::max<int64_t>(BatchFor(size, 256) / 4, 256);
  config.train.epochs = 6;
  config.train.lr = size.rows() < 20'000 ? std::round(30 * ample + 1) / 10'000 : 0.005;
  config.train.weight_decay = 1;
  config.train.recency = 1.5;
  // Times that lie within a day only number the baskets, and tell nothing of seasons.
  config.train.half_life = size.days >= 1 ? 0.1 : 0.25;
}

// Sessions, or a few purchases each. The rarer the items, the less sure their scores should be.
void ForShortHistories(const LogSize& size, RunConfig& config) {
  const double rarity = std::pow(16 * size.items / size.events, 0.3);
  config.model.cosine =
      config.model.has_repeats() ? std::clamp(std::round(10 * rarity) / 100, 0.09, 0.2) : 0.085;
  config.train.batch_tokens = BatchFor(size, 512);
  if (size.rows() >= 80'000 || !config.model.has_repeats()) {
    config.model.blocks = 2;
    config.model.dropout = 0.6;
    config.model.prior = size.rows() < 80'000 ? 0.75 : 0.25;
    config.loss.smoothing = 0.3;
    config.loss.top_window = 16;
    config.train.epochs = 34;
    config.train.lr = 0.002;
    return;
  }
  // Few sessions teach no more than which items go together, and are soon learnt by heart.
  config.model.branches = {"filter"};
  config.model.conv_width = 2;
  config.model.prior = size.rows() < 10'000 ? 0 : 0.25;
  config.train.epochs = 6;
}

void ForLongHistories(const LogSize& size, bool for_gpu, RunConfig& config) {
  config.model.dropout = 0.45;
  config.loss.smoothing = 0;
  config.loss.top_window = 16;
  config.train.weight_decay = 0.9;
  config.train.recency = 50;
  if (size.rows() < 300'000 || !for_gpu) {
    config.model.blocks = 2;
    config.model.cosine = 0.08;
    config.model.prior = 0.5;
    config.train.batch_tokens = BatchFor(size, 1024) / 2;
    config.train.epochs = 30;
    return;
  }
  config.model.blocks = 4;
  config.model.branches = {"conv", "attention", "ffn"};
  config.model.attention = AttentionKind::kSoftmax;
  config.model.conv_width = 4;
  config.model.max_len = 200;
  config.model.cosine = 0.065;
  config.model.prior = 0;
  config.train.batch_tokens = BatchFor(size, 512);
  config.train.epochs = 60;
  config.train.lr = 0.003;
}

// Labels are learnt by heart sooner than the next item is, and a candidate needs attention to
// see more than the last few events.
void ForLabels(RunConfig& config) {
  config.model.attention = AttentionKind::kSoftmax;
  if (std::ranges::count(config.model.branches, "attention") == 0)
    config.model.branches.emplace_back("attention");
  if (config.train.epochs > 12) config.train.epochs /= 2;
  config.train.lr = std::max(config.train.lr, 0.004);
  config.train.weight_decay = 1;
  config.model.rank.weight = 2;
}

}  // namespace

RunConfig FirstRecipe(RunConfig config, const Split& split, bool for_gpu) {
  const LogSize size(split);
  ModelConfig& model = config.model;
  model.dim = 256;
  model.blocks = 1;
  model.max_len = 50;
  model.ffn = 2;
  model.conv_width = 8;
  model.branches = {"filter", "attention", "ffn"};
  model.attention = AttentionKind::kHstu;
  model.dropout = 0.4;
  model.prior = 0.25;
  config.loss.top_window = 4;
  config.loss.smoothing = 0.1;
  config.train.lr = 0.004;
  config.train.weight_decay = 0.4;
  config.train.recency = config.train.half_life = 0;
  config.sampled = Toggle::kAuto;
  config.negatives.count = 0;

  if (model.has_repeats() && size.events >= 2 * size.steps) {
    ForBaskets(size, config);
  } else if (size.steps < 30 * size.users) {
    ForShortHistories(size, config);
  } else {
    ForLongHistories(size, for_gpu, config);
  }
  if (!model.rank.labels.empty()) ForLabels(config);
  // A CPU gains no speed from more, and the few epochs that it can afford need many steps.
  if (!for_gpu) config.train.batch_tokens = std::min<int64_t>(config.train.batch_tokens, 1024);
  model.heads = std::max<int64_t>(model.dim / 64, 1);
  if (!split.log().has_times()) config.train.half_life = 0;
  return Resolve(config, split);
}

}  // namespace reel::internal
