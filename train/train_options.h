#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <absl/status/status.h>

#include "reel/comm/ranks.h"
#include "reel/train/checkpoint.h"
#include "reel/train/run_report.h"

namespace reel {

struct TrainingProgress {
  // Both count from 1, and steps run on through the epochs.
  int64_t epoch = 0;
  int64_t step = 0;
  // The share of all epochs' tokens that is done.
  double done = 0;
  // The mean so far in this epoch.
  double loss = 0;
  bool epoch_ended = false;
  // Set at the end of an epoch that was validated.
  std::optional<Metrics> validation;
  // The run so far. It lasts until the callback returns.
  const Curves* curves = nullptr;
};

// What is known once training is about to begin.
struct TrainingStart {
  // With nothing left to `auto` but the device.
  RunConfig config;
  // As in "NVIDIA H100 80GB HBM3, in bf16". Where device=auto took the CPU, it ends with why.
  std::string machine;
  int64_t parameters = 0;
  int64_t tokens_per_epoch = 0;
  int64_t items = 0;
  // Those whose rows come from train.init_from.
  int64_t kept_items = 0;
  // Its step is 0 unless the run is resumed.
  TrainingProgress progress;
  int64_t ranks = 1;
  // An estimate of the most memory that a rank will take on its device.
  int64_t expected_bytes = 0;
};

// A training beside the one that is measured: a trial of the search, or the refit.
struct SideRun {
  RunConfig config;
  int64_t epochs = 0;
  // From 1, or 0 for the refit.
  int64_t trial = 0;
  // As in RecipeTrial.
  std::string changes;
};

// Any callback may be left empty. An error from one ends the run with that error, on all ranks.
struct TrainOptions {
  BranchFactories branches = BuiltInBranches();
  std::function<absl::Status(const TrainingStart&)> on_start;
  std::function<absl::Status(const TrainingProgress&)> on_progress;
  // Those two are for the training that is measured. These are their like for the others.
  std::function<absl::Status(const SideRun&)> on_side_start;
  std::function<absl::Status(const TrainingProgress&)> on_side_progress;
  // Called whenever validation finds a model better than all before it, and with the best so far
  // when a run is resumed.
  std::function<absl::Status(const StoredModel&)> on_best;
  // Called every train.checkpoint_every seconds, before a stop, and after the last epoch.
  std::function<absl::Status(const Checkpoint&)> on_checkpoint;
  std::function<void(const std::string&)> on_warning;
  // Asked after each step. Once it says yes, the run ends with a Cancelled status.
  std::function<bool()> should_stop;
  // Where to go on from. It must come from the same log and config.
  const Checkpoint* resume = nullptr;
  // Each calls Train with the same config, log and checkpoint, and gets the same result. Only the
  // first has its on_best and on_checkpoint called, and a stop on any stops all.
  Ranks ranks;
  // Times the first steps op by op, for the report's profile. The model comes out the same.
  bool profile = false;
  // What the report's total_seconds counts from.
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
  // What `loss.terms` can name.
  LossFactories losses = BuiltInLosses();
};

struct TrainResult {
  // The one to ship.
  StoredModel model;
  RunReport report;
  // The one that the report is of, if the other has been refitted.
  std::optional<StoredModel> evaluated;
};

}  // namespace reel
