#pragma once

#include <vector>

#include <absl/status/statusor.h>

#include "reel/train/adamw.h"
#include "reel/train/config.h"

namespace reel::internal {

// How a config has an objective's parameters trained.
struct Groups {
  std::vector<ParameterGroup> dense;
  // Under a sampled softmax the item table is in none of those. If it is frozen, its scale is 0.
  AdamWOptions items;
};

// An error if a pattern matches nothing, a parameter is in two groups, or nothing is left to train.
absl::StatusOr<Groups> GroupsFor(const RunConfig& config, Module& objective,
                                 const Tensor& item_table);

// The name of an objective's parameter as a config has it, which is the model file's if it is
// there.
std::string ShownName(const std::string& name);

}  // namespace reel::internal
