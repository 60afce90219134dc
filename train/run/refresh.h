#pragma once

#include "reel/train/run/options.h"

namespace reel::internal {

// TrainRun under IfExists::kRefresh.
absl::StatusOr<RunReport> RefreshRun(RunConfig config, const RunOptions& options);

}  // namespace reel::internal
