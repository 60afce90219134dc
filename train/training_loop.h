#pragma once

#include <cstdint>
#include <optional>

#include "reel/data/batcher.h"
#include "reel/train/train_options.h"

namespace reel::internal {

// The uses of a run's seed. Each has a stream of its own, indexed by epoch or step, so that none
// depends on how much of another has been drawn, and a resumed run needs no generator's state.
enum class Stream : uint8_t { kWeights, kCrops, kDropout, kNegatives };

uint64_t KeyOf(const RunConfig& config, Stream stream, int64_t index = 0);

inline double SecondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Trains from `state`, which has no weights if the run is new, until its epochs or its patience run
// out. It works under the current context. The report has all but the evaluation and the total
// time. All ranks end with the same status.
absl::StatusOr<TrainResult> RunTrainingLoop(Checkpoint state,
                                            const std::optional<StoredModel>& warm_start,
                                            const Split& split, const Batcher& batcher,
                                            int64_t expected_bytes, const TrainOptions& options);

}  // namespace reel::internal
