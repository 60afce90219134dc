#pragma once

#include <cstdint>
#include <optional>

#include "reel/data/batcher.h"
#include "reel/train/train_options.h"

namespace reel::internal {

// The uses of a run's seed. Each has a stream of its own, indexed by epoch or step, so that none
// depends on how much of another has been drawn, and a resumed run needs no generator's state.
enum class Stream : uint8_t { kWeights, kCrops, kDropout, kNegatives, kCandidates };

uint64_t KeyOf(const RunConfig& config, Stream stream, int64_t index = 0);

inline double SecondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

BatcherOptions BatcherOptionsOf(const RunConfig& config, const FeatureSpaces& features = {},
                                const Labels& labels = {});

// What one training goes by, beside its config.
struct Course {
  // Its log has the whole catalogue.
  Split split;
  // Null unless it starts from that model.
  const StoredModel* warm_start = nullptr;
  // If set, it ends after so many of the config's epochs, validates none, and keeps the last
  // weights.
  int64_t blind_epochs = 0;
};

struct Fitted {
  // It has its latest weights and optimizer only if it could go on, and checkpoints are saved.
  Checkpoint state;
  // All but the evaluation and the total time.
  RunReport report;
};

// Trains from `state` until its epochs or its patience run out, under the current context. All
// ranks end with the same status.
absl::StatusOr<Fitted> RunTrainingLoop(Checkpoint state, const Course& course,
                                       const Batcher& batcher, int64_t expected_bytes,
                                       const TrainOptions& options);

}  // namespace reel::internal
