#include "reel/train/trainer.h"

#include <utility>

#include "reel/core/internal/status.h"
#include "reel/train/eval/evaluate.h"
#include "reel/train/fit.h"
#include "reel/train/refit.h"
#include "reel/train/search.h"

namespace reel {
namespace {

using internal::Fitted;
using internal::Setup;

// Trains the model that is to be measured, after any search for its recipe.
absl::StatusOr<Fitted> FitMeasured(Setup& setup, const TrainOptions& options) {
  Checkpoint state;
  if (setup.config.search.keys.empty()) {
    state = setup.TakeState(setup.config);
  } else {
    REEL_ASSIGN_OR_RETURN(state, Search(setup, options));
  }
  return Fit(std::move(state), setup.Measured(), setup, options);
}

// Test is scored as the model will be served.
absl::StatusOr<Evaluation> Measure(const StoredModel& stored, const Setup& setup,
                                   const TrainOptions& options) {
  const RunConfig& config = setup.config;
  REEL_ASSIGN_OR_RETURN(const Model model, setup.Served(stored, options));
  Evaluation evaluation =
      Evaluate(model, setup.split, config.cutoffs,
               {config.validation_users, config.test_users, options.ranks, setup.threads});
  if (setup.warm_start && setup.warm_start->trained.empty())
    evaluation.caveats.emplace_back(
        "the model of train.init_from does not record what it was trained on, and its run's log is "
        "gone; if that had the targets, the metrics flatter this one");
  return evaluation;
}

}  // namespace

absl::StatusOr<TrainResult> TrainWithoutTest(const RunConfig& config, const Log& log,
                                             const TrainOptions& options) {
  REEL_ASSIGN_OR_RETURN(Setup setup, options.ranks.Agree(internal::SetUp(config, log, options)));
  REEL_ASSIGN_OR_RETURN(Fitted fitted, FitMeasured(setup, options));
  fitted.report.total_seconds = internal::SecondsSince(options.started);
  return TrainResult{std::move(fitted.state.best), std::move(fitted.report)};
}

absl::StatusOr<TrainResult> Train(const RunConfig& config, const Log& log,
                                  const TrainOptions& options) {
  REEL_ASSIGN_OR_RETURN(Setup setup, options.ranks.Agree(internal::SetUp(config, log, options)));
  REEL_ASSIGN_OR_RETURN(Fitted fitted, FitMeasured(setup, options));
  TrainResult result = {fitted.state.best, std::move(fitted.report)};
  REEL_ASSIGN_OR_RETURN(result.report.evaluation, Measure(result.model, setup, options));
  if (setup.config.train.refit) {
    setup.warm_start.reset();
    REEL_ASSIGN_OR_RETURN(StoredModel refitted, Refit(std::move(fitted.state), setup, options));
    result.evaluated = std::exchange(result.model, std::move(refitted));
    result.report.refit = true;
  }
  result.report.total_seconds = internal::SecondsSince(options.started);
  return result;
}

}  // namespace reel
