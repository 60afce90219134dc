// What the trainings of one run share: the search's trials, the one that is measured, and the
// refit.
#pragma once

#include <memory>
#include <optional>

#include "reel/serve/model.h"
#include "reel/train/train_options.h"
#include "reel/train/training_loop.h"

namespace reel::internal {

// A run that is known to be sound, before it touches its device.
struct Setup {
  // The state before the first step of `recipe`.
  Checkpoint Fresh(const RunConfig& recipe) const;
  // `resumed` the first time, if there is one, and otherwise Fresh.
  Checkpoint TakeState(const RunConfig& recipe);
  // That of training on the split, from the warm start if there is one.
  Course Measured() const {
    return {.split = split, .warm_start = warm_start ? &*warm_start : nullptr};
  }
  // `stored`, as it would be served on this device.
  absl::StatusOr<Model> Served(const StoredModel& stored, const TrainOptions& options) const;

  // Resolved, but for any keys that are left to the search.
  RunConfig config;
  LogDigest digest;
  // What options.resume holds, for the training that goes on from it to use up.
  std::optional<Checkpoint> resumed;
  std::optional<StoredModel> warm_start;
  // The log with its visits sorted, and under the items of a warm start too, if either changes it.
  std::unique_ptr<const Log> own_log;
  Split split;
  Labels labels;
  // A model of the split, without weights or a config.
  StoredModel blank;
  Device device;
  int threads = 0;
};

absl::StatusOr<Setup> SetUp(const RunConfig& config, const Log& log, const TrainOptions& options);

// Runs the epochs that `state` has left. The device's memory is free again afterwards.
absl::StatusOr<Fitted> Fit(Checkpoint state, const Course& course, const Setup& setup,
                           const TrainOptions& options);

// Announces a trial or the refit, and gives the options to train it with. They have no
// on_checkpoint.
absl::StatusOr<TrainOptions> StartSideRun(const SideRun& run, const TrainOptions& options);

// Hands `state` to the first rank's on_checkpoint, if it has one.
absl::Status OfferCheckpoint(const Checkpoint& state, const TrainOptions& options);

}  // namespace reel::internal
