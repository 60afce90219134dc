// Whether a checkpoint, a saved result or another rank belongs to this run.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>

#include "reel/comm/ranks.h"
#include "reel/train/checkpoint.h"

namespace reel::internal {

using Kinds = std::span<const Affects>;

// The keys whose values a resumed run must keep, and those that a whole run's figures depend on.
inline constexpr std::array kDecideTraining = {Affects::kSteps, Affects::kShape, Affects::kTargets};
inline constexpr std::array kDecideResults = {Affects::kSteps, Affects::kShape, Affects::kTargets,
                                              Affects::kCourse, Affects::kRounding};

// The values of the keys that affect one of `kinds`, by name.
std::map<std::string, std::string> ValuesThat(Kinds kinds, RunConfig config);
// The same as a line each.
std::string LinesThat(Kinds kinds, const RunConfig& config);

// An error that says what has changed, unless the run of `checkpoint` is that of `config`, which is
// resolved, on the log of `log`.
absl::Status CheckSameRun(const Checkpoint& checkpoint, const RunConfig& config,
                          const LogDigest& log);

// As in "model.dim was 64 and is now 32; ...", of such keys. Empty if none differs.
std::string Changes(const RunConfig& before, const RunConfig& now, Kinds kinds);

// `config`, with `earlier`'s value for each key that decides training and is left to `auto`, or to
// a search that has ended. What a
// run made of its log then stands, whatever another release would make of it.
RunConfig WithChoicesOf(const RunConfig& earlier, RunConfig config);

// That, with all else that the run of `checkpoint` has settled and `config` may not say.
RunConfig ToResume(const Checkpoint& checkpoint, const RunConfig& config);

// Sixteen hexadecimal digits. A CRC has too few to tell thousands of runs apart.
std::string HashOf(const std::string& text);

// Ranks that differ in their input would wait for each other forever, or train nonsense. These give
// an error on all of them instead.
absl::Status CheckSameLog(const LogDigest& log, const Ranks& ranks);

// That, and all else that decides their steps.
absl::Status CheckSameSteps(const Checkpoint& state, Device device, bool profile,
                            const Ranks& ranks);

}  // namespace reel::internal
