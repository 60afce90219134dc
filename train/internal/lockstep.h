// Ranks that differ in their input would wait for each other forever, or train nonsense. These give
// an error on all of them instead.
#pragma once

#include "reel/train/checkpoint.h"
#include "reel/train/ranks.h"

namespace reel::internal {

absl::Status CheckSameLog(const LogDigest& log, const Ranks& ranks);

// That, and all else that decides their steps.
absl::Status CheckSameSteps(const Checkpoint& state, Device device, const Ranks& ranks);

}  // namespace reel::internal
