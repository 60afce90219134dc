#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "reel/core/safetensors.h"
#include "reel/core/tensor.h"

namespace reel {

class Module;

// A module's handle to one of its trainable tensors. It is valid until the module moves.
struct Parameter {
  // The path from the root module, as in "blocks.0.conv.project.weight".
  std::string name;
  Tensor* value = nullptr;
  // A lookup table grows with the catalogue, so it is never rounded as a whole for ops to share.
  bool is_table = false;
  // It is saved and loaded like any other, but optimizers and gradient checks pass it over.
  bool frozen = false;
};

// Whether `pattern` is `name`, or the name of a module above it. A `*` stands for any text, so that
// "blocks.*.conv" matches "blocks.0.conv.project.weight".
bool MatchesName(const std::string& pattern, const std::string& name);

// Those that match any of `patterns`, or are tied to one that does; and the rest. Both throw if a
// pattern matches none.
std::vector<Parameter> Matching(std::vector<Parameter> parameters,
                                const std::vector<std::string>& patterns);
std::vector<Parameter> Except(std::vector<Parameter> parameters,
                              const std::vector<std::string>& patterns);

// Collects what a module declares.
class Members {
 public:
  // An undefined tensor, such as an absent bias, is passed over.
  void Add(std::string_view name, Tensor& parameter);
  void AddTable(std::string_view name, Tensor& table);
  // It may hold integers. Floats must be finite, as all of a stored model's are.
  void AddFrozen(std::string_view name, Tensor& constant);
  void Add(std::string_view name, Module& child);

 private:
  friend class Module;

  std::string prefix_;
  std::vector<Parameter> parameters_;
};

// Anything with named parameters. A module makes them in its constructor, as f32 tensors on the
// current device, lists them in Declare, and computes in a const operator().
class Module {
 public:
  virtual ~Module() = default;

  // The parameters of this module and its children, in the order of their declaration.
  std::vector<Parameter> Parameters();

  // The same tensors by name. They share the module's memory.
  TensorMap Weights() const;
  // Copies `weights` in. Unless their names and shapes are exactly the module's, nothing changes.
  absl::Status SetWeights(const TensorMap& weights);

 protected:
  Module() = default;
  Module(const Module&) = default;
  Module(Module&&) = default;
  Module& operator=(const Module&) = default;
  Module& operator=(Module&&) = default;

 private:
  friend class Members;

  // Adds each parameter and each child to `members`, and does nothing else.
  virtual void Declare(Members& members) = 0;
};

}  // namespace reel
