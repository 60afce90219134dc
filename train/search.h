#pragma once

#include "reel/train/fit.h"

namespace reel::internal {

// Chooses the keys that the setup's config leaves to the search, and gives the state of the run
// with those. That has been trained already, if the trial that won is still at hand.
absl::StatusOr<Checkpoint> Search(Setup& setup, const TrainOptions& options);

}  // namespace reel::internal
