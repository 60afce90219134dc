#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include <absl/status/status.h>

#include "reel/autograd/module.h"
#include "reel/core/jagged.h"
#include "reel/models/config.h"

namespace reel {

// One residual branch of a block. It returns x plus its own contribution, and no row of the result
// may depend on a later row or on another sequence.
class Branch : public Module {
 public:
  virtual Jagged Forward(const Jagged& x) const = 0;

  Jagged operator()(const Jagged& x) const { return Forward(x); }
};

// The branches that `model.branches` can name. Training and loading a model take the same map.
using BranchFactories =
    std::map<std::string, std::function<std::unique_ptr<Branch>(const ModelConfig&)>>;

// "conv", "attention" and "ffn".
BranchFactories BuiltInBranches();

// The names in `factories`, with commas between.
std::string NamesOf(const BranchFactories& factories);

// An error if `config` names a branch that `factories` lacks.
absl::Status CheckBranches(const ModelConfig& config, const BranchFactories& factories);

}  // namespace reel
