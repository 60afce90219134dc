#include "reel/train/refit.h"

#include <utility>

#include "reel/core/internal/status.h"
#include "reel/models/rank_head.h"
#include "reel/train/catalogue.h"
#include "reel/train/warm_start.h"

namespace reel::internal {

absl::StatusOr<StoredModel> Refit(Checkpoint measured, const Setup& setup,
                                  const TrainOptions& options) {
  const RunConfig& config = measured.config;
  const Split whole = setup.split.Whole();
  RefitState& refit = measured.refit;
  Checkpoint state = setup.Fresh(config);
  ChooseItems(whole, setup.blank.items, state.best);
  state.best.trained = refit.trained;
  if (refit.finished()) {
    state.best.weights = refit.weights;
    return state.best;
  }

  std::optional<StoredModel> warm_start;
  if (refit.position.steps == 0) {
    if (!config.train.init_from.empty()) {
      REEL_ASSIGN_OR_RETURN(warm_start,
                            options.ranks.Agree(ReadWarmStart(config, WhichModel::kShipped)));
    }
    refit.trained = (warm_start ? warm_start->trained : TrainedEvents())
                        .With(whole.log(), whole.TrainingLengths());
    state.best.trained = refit.trained;
  }
  state.position = refit.position;
  state.weights = std::exchange(refit.weights, {});
  state.optimizer = std::exchange(refit.optimizer, {});

  const int64_t epochs = measured.curves.Best()->epoch;
  REEL_ASSIGN_OR_RETURN(TrainOptions side,
                        StartSideRun({.config = config, .epochs = epochs}, options));
  if (options.on_checkpoint) {
    side.on_checkpoint = [&](const Checkpoint& latest) {
      // The last needs no optimizer, and is saved below.
      if (latest.position.epochs == epochs) return absl::OkStatus();
      Checkpoint both = measured;
      both.refit = {latest.position, latest.weights, latest.optimizer, refit.trained};
      return options.on_checkpoint(both);
    };
  }
  const Course course = {
      .split = whole, .warm_start = warm_start ? &*warm_start : nullptr, .blind_epochs = epochs};
  REEL_ASSIGN_OR_RETURN(Fitted fitted, Fit(std::move(state), course, setup, side));
  // No event is left to calibrate it on, and it was trained as the measured one was.
  RankHead::CopyCalibration(measured.best.weights, fitted.state.best.weights);
  refit.position = fitted.state.position;
  refit.weights = fitted.state.best.weights;
  REEL_RETURN_IF_ERROR(OfferCheckpoint(measured, options));
  return std::move(fitted.state.best);
}

}  // namespace reel::internal
