#include "reel/train/trainer.h"

#include <cmath>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/train/eval/evaluate.h"
#include "reel/train/memory.h"
#include "reel/train/same_run.h"
#include "reel/train/training_loop.h"
#include "reel/train/warm_start.h"

namespace reel {
namespace {

using internal::Text;

absl::Status CheckEnoughEvents(const RunConfig& config, const Split& split,
                               const Batcher& batcher) {
  const Log& log = split.log();
  const std::string too_few = Text(config.data.Name(), ": too few events (", log.events(), " of ",
                                   log.users().size(), " users)");
  REEL_RETURN_IF_ERROR(internal::At(too_few, split.CheckHasTargets()));
  if (batcher.tokens_per_epoch() == 0)
    return internal::BadInput(too_few,
                              ": beside those that are held out, none is left to learn from");
  if (log.items().size() < 2) return internal::BadInput(too_few, ": they all have the same item");
  return absl::OkStatus();
}

// A log that was built in code could have any unit.
absl::Status CheckInSeconds(const Log& log) {
  const auto [first, last] = log.time_range().value_or(std::pair(0, 0));
  if (first >= -kLatestSeconds && last <= kLatestSeconds) return absl::OkStatus();
  return internal::BadInput("the log's times, from ", first, " to ", last,
                            ", are too large to be in Unix seconds");
}

// A run that is known to be sound, before it touches its device.
struct Setup {
  Checkpoint state;
  std::optional<StoredModel> warm_start;
  // The log under the items of a warm start too, which keeps those that have left it.
  std::unique_ptr<const Log> widened;
  Split split;
  Device device;
  int threads = 0;
};

absl::StatusOr<Setup> SetUp(const RunConfig& config, const Log& log, const TrainOptions& options) {
  REEL_RETURN_IF_ERROR(Validate(config));
  REEL_RETURN_IF_ERROR(CheckBranches(config.model, options.branches));
  REEL_ASSIGN_OR_RETURN(const Device device, FindDevice(config.device, options.ranks.local_rank()));
  REEL_ASSIGN_OR_RETURN(const Split split, SplitLog(log, config.split));

  Setup setup = {.state = options.resume != nullptr ? *options.resume : Checkpoint(),
                 .split = split,
                 .device = device,
                 .threads = options.ranks.Threads(config.threads)};
  Checkpoint& state = setup.state;
  state.config = Resolve(
      options.resume != nullptr ? internal::WithChoicesOf(options.resume->config, config) : config,
      split);
  if (state.config.model.time_anchor) REEL_RETURN_IF_ERROR(CheckInSeconds(log));
  state.log = DigestOf(log);
  if (options.resume != nullptr) {
    REEL_RETURN_IF_ERROR(internal::CheckSameRun(*options.resume, state.config, state.log));
  } else if (!config.train.init_from.empty()) {
    REEL_ASSIGN_OR_RETURN(setup.warm_start, internal::ReadWarmStart(state.config));
  }

  const Vocabulary items =
      Union(log.items(), setup.warm_start ? setup.warm_start->items : state.best.items);
  if (items != log.items()) {
    setup.widened = std::make_unique<const Log>(Log(log).WithItems(items));
    setup.split = split.On(*setup.widened);
  }
  state.best = {.config = state.config.model,
                .exclude_seen = state.config.exclude_seen == Toggle::kOn,
                .precision = config.precision,
                .items = items,
                .item_counts = setup.split.TrainingCounts(),
                .weights = state.best.weights,
                .rules = LogRules::Of(config.data)};
  return setup;
}

// Runs the epochs, which uses up the setup's state. The device's memory is free again afterwards.
absl::StatusOr<TrainResult> Fit(Setup& setup, const TrainOptions& options) {
  REEL_RETURN_IF_ERROR(
      internal::CheckSameSteps(setup.state, setup.device, options.profile, options.ranks));
  const RunConfig config = setup.state.config;
  const Ranks& ranks = options.ranks;
  const Batcher batcher(setup.split,
                        {config.model.max_len, config.train.batch_tokens, config.loss.window(),
                         config.sampled == Toggle::kOn ? config.negatives.count : 0,
                         config.train.latest_only, config.train.recency});
  REEL_RETURN_IF_ERROR(CheckEnoughEvents(config, setup.split, batcher));
  REEL_RETURN_IF_ERROR(ranks.Connect(setup.device));
  Context context({.device = setup.device,
                   .precision = PrecisionOn(setup.device, config.precision),
                   .seed = KeyOf(config, internal::Stream::kWeights),
                   .threads = setup.threads});
  const ContextScope scope(context);
  const internal::MemoryNeed need =
      internal::EstimateMemory(config, setup.state.best.items.size(), batcher, options);
  REEL_RETURN_IF_ERROR(ranks.Agree(CheckFits(need, ranks)));

  std::string& machine = setup.state.machine;
  const std::string earlier = std::exchange(
      machine, Text(context.Describe(), ", in ", context.precision(),
                    ranks.size() > 1 ? Text(", on each of ", ranks.size(), " ranks") : ""));
  if (!earlier.empty() && earlier != machine && options.on_warning) {
    options.on_warning(Text("the checkpoint comes from ", earlier,
                            ", so the results may differ from an unbroken run's"));
  }
  try {
    return internal::RunTrainingLoop(std::move(setup.state), setup.warm_start, setup.split, batcher,
                                     std::llround(Total(need.on_device)), options);
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(
        Text(error.what(), ". The config was expected to need ", Describe(need.on_device)));
  }
}

}  // namespace

absl::StatusOr<TrainResult> TrainWithoutTest(const RunConfig& config, const Log& log,
                                             const TrainOptions& options) {
  REEL_ASSIGN_OR_RETURN(Setup setup, options.ranks.Agree(SetUp(config, log, options)));
  REEL_ASSIGN_OR_RETURN(TrainResult result, Fit(setup, options));
  result.report.total_seconds = internal::SecondsSince(options.started);
  return result;
}

absl::StatusOr<TrainResult> Train(const RunConfig& config, const Log& log,
                                  const TrainOptions& options) {
  const Ranks& ranks = options.ranks;
  REEL_ASSIGN_OR_RETURN(Setup setup, ranks.Agree(SetUp(config, log, options)));
  REEL_ASSIGN_OR_RETURN(TrainResult result, Fit(setup, options));

  // Test is scored as the model will be served.
  REEL_ASSIGN_OR_RETURN(const Model model,
                        ranks.Agree(Model::From(result.model, {.device = setup.device,
                                                               .threads = setup.threads,
                                                               .branches = options.branches})));
  RunReport& report = result.report;
  report.evaluation = Evaluate(model, setup.split, config.cutoffs,
                               {config.validation_users, config.test_users, ranks});
  if (!config.train.init_from.empty() && config.split.by_time)
    report.evaluation.caveats.emplace_back(
        "if the model of train.init_from was trained on the held-out periods, the metrics flatter "
        "this one");
  report.total_seconds = internal::SecondsSince(options.started);
  return result;
}

}  // namespace reel
