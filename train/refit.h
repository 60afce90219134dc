#pragma once

#include "reel/train/fit.h"

namespace reel::internal {

// Trains the recipe of a finished `measured` run again on every event, for as many epochs as did
// best. It goes on from that checkpoint's `refit`, and saves its own there.
absl::StatusOr<StoredModel> Refit(Checkpoint measured, const Setup& setup,
                                  const TrainOptions& options);

}  // namespace reel::internal
