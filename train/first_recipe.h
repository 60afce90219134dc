#pragma once

#include "reel/train/config.h"

namespace reel::internal {

// `config`, which is resolved, with the model and the schedule that suit a log of this size and
// kind before any budget cuts them down.
RunConfig FirstRecipe(RunConfig config, const Split& split, bool for_gpu);

}  // namespace reel::internal
