#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <absl/status/statusor.h>

#include "reel/serve/model_file.h"
#include "reel/train/config.h"
#include "reel/train/run_report.h"

namespace reel {

// The version of the checkpoint that this release writes.
inline constexpr int kCheckpointFormatVersion = 2;

// Enough of a log to tell whether another is the same, and if not then where it differs.
struct LogDigest {
  int64_t users = 0;
  int64_t items = 0;
  int64_t events = 0;
  // Checksums.
  std::string ids;
  std::string histories;
  std::string times;
  // Of its events, its users and its items. Empty if it has none.
  std::string features;

  // The four end to end.
  std::string ToString() const { return ids + histories + times + features; }
};

LogDigest DigestOf(const Log& log);

// A checksum of where each history's training events end, of the targets, and of what else counts
// as seen before them.
std::string DigestOf(const Split& split);

struct RunningMean {
  double mean = 0;
  int64_t count = 0;

  void Add(double value) { mean += (value - mean) / static_cast<double>(++count); }
};

// How far a run has come. Crops, dropout and the learning rate all follow from it.
struct TrainingPosition {
  // Those that are finished, validation included.
  int64_t epochs = 0;
  // Of the epoch after those. A step takes train.accumulate for each rank.
  int64_t batches = 0;
  int64_t steps = 0;
  int64_t tokens = 0;
  RunningMean epoch_loss;
  // Since the latest point of the curve.
  RunningMean recent_loss;
};

struct SearchState {
  // Which device the recipes were planned for. It stays, wherever the run is resumed.
  bool for_gpu = false;
  // Those that have ended.
  std::vector<RecipeTrial> trials;
};

// How far the training on every event has come.
struct RefitState {
  bool finished() const { return !weights.empty() && optimizer.empty(); }

  TrainingPosition position;
  // The objective's, or once it has finished the model's.
  TensorMap weights;
  TensorMap optimizer;
  TrainedEvents trained;
};

// All that resuming needs, with its tensors on the CPU.
struct Checkpoint {
  // With nothing left to `auto` but the device. While it has search.keys, the rest is of a trial.
  RunConfig config;
  LogDigest log;
  // What it was trained on, as in "NVIDIA H100 80GB HBM3, in bf16".
  std::string machine;
  double epoch_seconds = 0;
  TrainingPosition position;
  Curves curves;
  // The objective's latest. It needs none, and no optimizer, before the first step or after the
  // last.
  TensorMap weights;
  // AdamW::State, and with a sampled softmax RowAdamW::State.
  TensorMap optimizer;
  // It has no weights before the first validation.
  StoredModel best;
  SearchState search;
  RefitState refit;
  // Then it goes on as it would have, whatever the defaults have become.
  bool began_in_format_1 = false;
};

// The format is safetensors; docs/files.md gives its layout. Writing is atomic.
absl::Status WriteCheckpoint(const std::filesystem::path& path, const Checkpoint& checkpoint);
absl::StatusOr<Checkpoint> ReadCheckpoint(const std::filesystem::path& path);

}  // namespace reel
