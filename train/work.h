#pragma once

#include "reel/train/config.h"

namespace reel::internal {

// About how many seconds it takes to train `config`, which is resolved, on two cores or on an H100.
// It is counted from the sizes of the model and the log, so it is the same on every machine.
double WorkOf(const RunConfig& config, const Split& split, bool on_gpu);

}  // namespace reel::internal
