#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reel/core/dtype.h"
#include "reel/core/profile.h"
#include "reel/train/eval/curves.h"
#include "reel/train/eval/evaluation.h"

namespace reel {

struct StepProfile {
  std::vector<OpTime> ops;
  // How many steps those are the means of. A run of one step has none.
  int64_t steps = 0;
  // Of tensors and scratch on the device, parameters and optimizer included.
  int64_t peak_bytes = 0;
};

// A recipe that the search trained, with its score on the later validation targets.
struct RecipeTrial {
  // As "key=value ...", from the best recipe before it.
  std::string changes;
  // Its best validation, in the deciding metric.
  double score = 0;
};

// What a training run found.
struct RunReport {
  // Of the weights after best_epoch.
  Evaluation evaluation;
  Curves curves;
  int64_t best_epoch = 0;
  // How many were trained.
  int64_t epochs = 0;
  bool stopped_early = false;
  // The median epoch, with batch building and without evaluation.
  double epoch_seconds = 0;
  int64_t tokens_per_epoch = 0;
  // In the first epoch; packing can make others differ by a step or two.
  int64_t steps_per_epoch = 0;
  double total_seconds = 0;
  std::string device;
  DType precision = DType::kF32;
  int64_t ranks = 1;
  // Of a step; 0 under a full softmax.
  int64_t negatives = 0;
  std::vector<RecipeTrial> trials;
  // Whether the run's model was then trained on every event. The rest is of the one that was
  // measured.
  bool refit = false;
  // If it was asked for.
  std::optional<StepProfile> profile;
  // Two runs with the same digests had the same events and targets. Only TrainRun fills them in.
  std::string log_digest;
  std::string split_digest;
};

}  // namespace reel
