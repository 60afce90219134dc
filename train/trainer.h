#pragma once

#include <absl/status/statusor.h>

#include "reel/data/read/log_builder.h"
#include "reel/serve/model.h"
#include "reel/train/train_options.h"

namespace reel {

// Trains on `log`, chooses the epoch and any search.keys on validation, and scores test once. Under
// train.refit it then trains the model to ship. It writes no file, and reads none but those of the
// run of train.init_from. The same config, log and machine give the same weights,
// bit for bit, however often the run is stopped and resumed.
//
// A config that would not fit in memory is refused with a FailedPrecondition status. A loss that is
// not finite ends the run with an Aborted status that gives the step.
absl::StatusOr<TrainResult> Train(const RunConfig& config, const Log& log,
                                  const TrainOptions& options = {});

// The same without a look at test or a refit, for choosing among configs. The report has no
// `evaluation`; its curves have the validations.
absl::StatusOr<TrainResult> TrainWithoutTest(const RunConfig& config, const Log& log,
                                             const TrainOptions& options = {});

}  // namespace reel
