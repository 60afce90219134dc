// What training refuses in a user's parts, early and by name.
#pragma once

#include <cstdint>

#include <absl/status/status.h>

#include "reel/comm/ranks.h"
#include "reel/train/adamw.h"

namespace reel::internal {

// An error if a frozen parameter has a value that no model file may have.
absl::Status CheckConstants(Module& model);

// An error if a parameter has had no gradient on any rank, in `steps` steps. All ranks call it.
absl::Status CheckAllReached(const AdamW& optimizer, int64_t steps, const Ranks& ranks);

}  // namespace reel::internal
