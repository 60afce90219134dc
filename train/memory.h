// What a run will need, and what there is. docs/scale.md gives the formula.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "reel/data/batcher.h"
#include "reel/train/train_options.h"

namespace reel::internal {

struct MemoryPart {
  std::string purpose;
  // What makes it smaller, as in "lower model.dim".
  std::string remedy;
  // Not a whole number, since a config may ask for more than one holds.
  double bytes = 0;
};

// Of one rank, at the peak, beside the log.
struct MemoryNeed {
  std::vector<MemoryPart> on_device;
  // Beside a GPU: copies of the weights and the optimizer, to keep and to save.
  std::vector<MemoryPart> on_host;
};

// No run takes less than this share of its estimate.
constexpr double kLeastShareOfEstimate = 0.85;

// Under the current context. `config` is resolved.
MemoryNeed EstimateMemory(const RunConfig& config, int64_t items, const Batcher& batcher,
                          const TrainOptions& options);

// What the features of `model`, which needs no weights, add on the device.
MemoryPart FeaturesOf(const StoredModel& model);

double Total(const std::vector<MemoryPart>& parts);

// As in "about 3.1 GiB: 2.9 GiB for ... (lower ...)", with the parts that matter, largest first.
std::string Describe(std::vector<MemoryPart> parts);

// An error that says what to lower, if the current device or the host surely has too little free.
absl::Status CheckFits(const MemoryNeed& need, const Ranks& ranks);

}  // namespace reel::internal
