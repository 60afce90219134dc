#pragma once

#include "reel/train/config.h"

namespace reel::internal {

// `config`, which is resolved, with the model and the schedule that suit a log of this size and
// kind when work costs nothing.
RunConfig FirstRecipe(RunConfig config, const Split& split);

}  // namespace reel::internal
