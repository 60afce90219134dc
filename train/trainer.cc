#include "reel/train/trainer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reel/core/context.h"
#include "reel/core/internal/status.h"
#include "reel/serve/model.h"
#include "reel/train/internal/resume.h"
#include "reel/train/internal/training_loop.h"
#include "reel/train/internal/warm_start.h"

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

// Runs the epochs. The device's memory is free again afterwards.
absl::StatusOr<TrainResult> Fit(Checkpoint state, const std::optional<StoredModel>& warm_start,
                                const Split& split, Device device, const TrainOptions& options) {
  const RunConfig& config = state.config;
  const Batcher batcher(split,
                        {config.model.max_len, config.train.batch_tokens, config.loss.window()});
  REEL_RETURN_IF_ERROR(CheckEnoughEvents(config, split, batcher));
  Context context({.device = device,
                   .precision = PrecisionOn(device, config.precision),
                   .seed = KeyOf(config, internal::Stream::kWeights),
                   .threads = static_cast<int>(config.threads)});
  const ContextScope scope(context);
  const std::string earlier =
      std::exchange(state.machine, Text(context.Describe(), ", in ", context.precision()));
  if (!earlier.empty() && earlier != state.machine && options.on_warning) {
    options.on_warning(Text("the checkpoint comes from ", earlier,
                            ", so rounding may differ from an unbroken run's"));
  }
  return internal::RunTrainingLoop(std::move(state), warm_start, split, batcher, options);
}

}  // namespace

double LearningRate(const TrainConfig& config, double done) {
  const double rising = done < config.warmup ? done / config.warmup : 1;
  return config.lr * std::min(rising, (1 + std::cos(std::numbers::pi * done)) / 2);
}

absl::StatusOr<TrainResult> Train(const RunConfig& config, const Log& log,
                                  const TrainOptions& options) {
  REEL_RETURN_IF_ERROR(Validate(config));
  REEL_RETURN_IF_ERROR(CheckBranches(config.model, options.branches));
  REEL_ASSIGN_OR_RETURN(const Device device, FindDevice(config.device));
  REEL_ASSIGN_OR_RETURN(Split split, Split::Of(log, config.split));

  Checkpoint state = options.resume != nullptr ? *options.resume : Checkpoint();
  state.config = Resolve(config, split);
  state.log = DigestOf(log);
  std::optional<StoredModel> warm_start;
  if (options.resume != nullptr) {
    REEL_RETURN_IF_ERROR(internal::CheckSameRun(*options.resume, state.config, state.log));
  } else if (!config.train.init_from.empty()) {
    REEL_ASSIGN_OR_RETURN(warm_start, internal::ReadWarmStart(state.config));
  }

  // A warm start keeps the items that have left the log.
  const Vocabulary items = Union(log.items(), warm_start ? warm_start->items : state.best.items);
  std::optional<Log> widened;
  if (items != log.items())
    split = Split(widened.emplace(Log(log).WithItems(items)), split.periods());
  state.best = {.config = state.config.model,
                .exclude_seen = state.config.exclude_seen == Toggle::kOn,
                .precision = config.precision,
                .items = items,
                .item_counts = split.TrainingCounts(),
                .weights = state.best.weights};
  REEL_ASSIGN_OR_RETURN(TrainResult result,
                        Fit(std::move(state), warm_start, split, device, options));

  // Test is scored as the model will be served.
  REEL_ASSIGN_OR_RETURN(const Model model,
                        Model::From(result.model, {.device = device,
                                                   .threads = static_cast<int>(config.threads),
                                                   .branches = options.branches}));
  RunReport& report = result.report;
  report.evaluation = Evaluate(model, split, config.cutoffs);
  if (!config.train.init_from.empty() && config.split.by_time)
    report.evaluation.caveats.emplace_back(
        "if the model of train.init_from was trained on the held-out periods, the metrics flatter "
        "this one");
  report.total_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - options.started).count();
  return result;
}

}  // namespace reel
