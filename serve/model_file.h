#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/core/safetensors.h"
#include "reel/data/feature_space.h"
#include "reel/data/feature_table.h"
#include "reel/data/source.h"
#include "reel/data/trained_events.h"
#include "reel/data/vocabulary.h"
#include "reel/models/config.h"

namespace reel {

// Its name in a run's directory.
inline constexpr const char* kModelFile = "model.safetensors";
// The version of the model file that this release writes.
inline constexpr int kModelFormatVersion = 2;

// All that serving needs.
struct StoredModel {
  ModelConfig config;
  // Whether recommendations leave out what a user has already had.
  bool exclude_seen = false;
  // Of activations on a GPU.
  DType precision = DType::kBF16;
  // Those that have a row of their own. With an item table, that has these and the new ones.
  Vocabulary items;
  // How often each item occurred in training.
  std::vector<int64_t> item_counts;
  // The Recommender's, on the CPU.
  TensorMap weights;
  // How to read a log for it, if it was trained on one that came from files.
  std::optional<LogRules> rules;
  // What it, and any model that it started from, has been trained on. Format 1 did not record that.
  TrainedEvents trained;
  FeatureSpaces features;
  // Empty unless the model has features of items.
  FeatureTable item_table;

  // All that it can recommend.
  const Vocabulary& catalogue() const { return item_table.empty() ? items : item_table.ids(); }
};

// `model` with the items of `table` too, which it then recommends with no training. An item that it
// had takes its features from there. The table has the kinds of `model.features.items`.
absl::StatusOr<StoredModel> WithItems(StoredModel model, const FeatureTable& table);

// The format is safetensors; docs/files.md gives its layout. Writing is atomic.
absl::Status WriteModelFile(const std::filesystem::path& path, const StoredModel& model);
absl::StatusOr<StoredModel> ReadModelFile(const std::filesystem::path& path);

// `run` if it is a file, and otherwise the model file in that directory.
std::filesystem::path ModelPathOf(const std::filesystem::path& run);

// Move all that a model has from its log and its tables, but for `rules`, to and from the tensors
// of a file, be it a checkpoint.
void PutItems(const StoredModel& model, TensorMap& tensors);
absl::Status TakeItems(TensorMap& tensors, StoredModel& model);
// The same for the last alone, under a name that starts with `prefix`.
void PutTrained(const TrainedEvents& trained, const std::string& prefix, TensorMap& tensors);
absl::StatusOr<TrainedEvents> TakeTrained(TensorMap& tensors, const std::string& prefix);

// Declares the `precision` key, which a run's config and a model file share.
void DeclarePrecision(Keys keys, DType& precision);

// What a context on `device` computes in, given that key.
inline DType PrecisionOn(Device device, DType precision) {
  return device.is_cuda() ? precision : DType::kF32;
}

}  // namespace reel
