#pragma once

#include <string>
#include <vector>

#include "reel/train/checkpoint.h"

namespace reel::internal {

// An error that says what has changed, unless the run of `checkpoint` is that of `config`, which is
// resolved, on the log of `log`.
absl::Status CheckSameRun(const Checkpoint& checkpoint, const RunConfig& config,
                          const LogDigest& log);

// As in "model.dim was 64 and is now 32; ...", of the keys that `matters`. Empty if none differs.
std::string Changes(RunConfig before, RunConfig now, bool (*matters)(const std::string& key));

// Whether a resumed run must keep the value of `key`.
bool DecidesTraining(const std::string& key);

}  // namespace reel::internal
