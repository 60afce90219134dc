#include "reel/train/work.h"

#include "reel/core/internal/math.h"
#include "reel/train/training_loop.h"

namespace reel::internal {
namespace {

// In seconds. They were fitted to the times of a few dozen recipes.
struct Prices {
  // For an operation in the layers, and in the scoring of items.
  double layer_flop;
  double score_flop;
  // For each branch of a row, beside its products, times the width.
  double row_value;
  // For an entry of RowItems with repeats, and without.
  double habit;
  double entry;
  // For a step, for each of its branches, and for each value that it updates.
  double step;
  double launch;
  double update;
};

constexpr Prices kOnCpu = {.layer_flop = 1.4e-11,
                           .score_flop = 1.8e-11,
                           .row_value = 2.5e-8,
                           .habit = 4e-7,
                           .entry = 1e-7,
                           .step = 1e-3,
                           .launch = 1e-4,
                           .update = 7e-9};
constexpr Prices kOnGpu = {.layer_flop = 6e-15,
                           .score_flop = 5e-15,
                           .row_value = 1e-11,
                           .habit = 5e-8,
                           .entry = 3e-8,
                           .step = 2.5e-4,
                           .launch = 4e-5,
                           .update = 2e-11};

double AsReal(int64_t count) { return static_cast<double>(count); }

}  // namespace

double WorkOf(const RunConfig& config, const Split& split, bool on_gpu) {
  const Prices& prices = on_gpu ? kOnGpu : kOnCpu;
  const ModelConfig& model = config.model;
  const Batcher batcher(split, BatcherOptionsOf(config));
  const BatchLoad& load = batcher.epoch_load();
  if (load.rows == 0) return 0;

  // A user's own branch counts as a built-in one without weights.
  ModelConfig built_in = model;
  const BranchFactories known = BuiltInBranches();
  for (std::string& name : built_in.branches) name = known.contains(name) ? name : "filter";
  const double dim = AsReal(model.dim);
  const double weights = FootprintOf(built_in, known, DType::kF32).squares * dim * dim;
  const double branches = AsReal(model.blocks * std::ssize(model.BranchNames()) + 1);
  const double keys = AsReal(model.blocks * load.rows) / AsReal(load.sequences);
  const bool sampled = config.sampled == Toggle::kOn;
  const double scored = AsReal(sampled ? config.negatives.count : split.log().items().size());
  const double updated = weights + dim * (sampled ? AsReal(batcher.most_listed()) : scored);

  // Training takes six operations for each product of two numbers in the forward pass.
  const double layers =
      6 * (weights + keys * dim) * prices.layer_flop + branches * dim * prices.row_value;
  // With labels, each event is a candidate too.
  const RankConfig& rank = model.rank;
  const double events = AsReal(model.visits ? load.members : load.rows) / AsReal(load.rows);
  const double candidates = rank.labels.empty() || rank.counts_back() ? 0 : events;
  const double row = (1 + candidates) * layers + 6 * scored * dim * prices.score_flop;
  const double step = prices.step + branches * prices.launch + updated * prices.update;
  const double epoch = AsReal(load.rows) * (row + step / AsReal(batcher.capacity().rows)) +
                       AsReal(load.entries) * (model.has_repeats() ? prices.habit : prices.entry);
  // Without a backward pass, and with one row to score for each user, a validation is cheaper.
  const double validations =
      split.holds_out() ? AsReal(CeilDiv(config.train.epochs, config.train.eval_every)) : 0;
  return epoch * (AsReal(config.train.epochs) + validations / 4);
}

}  // namespace reel::internal
