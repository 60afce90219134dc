// Ids and features as the tensors of a file. docs/files.md gives their layout.
#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "reel/core/safetensors.h"
#include "reel/data/feature_space.h"
#include "reel/data/feature_table.h"

namespace reel::internal {

// Under names that start with `name`.
void PutIds(const Vocabulary& ids, const std::string& name, TensorMap& tensors);
absl::StatusOr<Vocabulary> TakeIds(TensorMap& tensors, const std::string& name);

// What is empty has no tensors.
void PutFeatures(const FeatureSpaces& spaces, const FeatureTable& items, TensorMap& tensors);
absl::Status TakeFeatures(TensorMap& tensors, FeatureSpaces& spaces, FeatureTable& items);

}  // namespace reel::internal
