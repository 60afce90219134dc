#include "reel/autograd/module.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fnmatch.h>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"

namespace reel {
namespace {

std::vector<Parameter> Select(std::vector<Parameter> parameters,
                              const std::vector<std::string>& patterns, bool matching) {
  std::vector<Tensor> matched;
  for (const std::string& pattern : patterns) {
    const size_t before = matched.size();
    for (const Parameter& parameter : parameters) {
      if (MatchesName(pattern, parameter.name)) matched.push_back(*parameter.value);
    }
    Require(matched.size() > before, "Parameters", "none matches ", internal::Quoted(pattern));
  }
  std::erase_if(parameters, [&](const Parameter& parameter) {
    const Tensor& value = *parameter.value;
    return matching != std::ranges::any_of(matched, [&](const Tensor& other) {
             return other.storage() == value.storage() &&
                    MayOverlap(other.layout(), value.layout());
           });
  });
  return parameters;
}

}  // namespace

bool MatchesName(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
}

std::vector<Parameter> Matching(std::vector<Parameter> parameters,
                                const std::vector<std::string>& patterns) {
  return Select(std::move(parameters), patterns, true);
}

std::vector<Parameter> Except(std::vector<Parameter> parameters,
                              const std::vector<std::string>& patterns) {
  return Select(std::move(parameters), patterns, false);
}

void Members::Add(std::string_view name, Tensor& parameter) {
  if (parameter.defined()) parameters_.push_back({prefix_ + std::string(name), &parameter, false});
}

void Members::AddTable(std::string_view name, Tensor& table) {
  if (table.defined()) parameters_.push_back({prefix_ + std::string(name), &table, true});
}

void Members::AddFrozen(std::string_view name, Tensor& constant) {
  if (constant.defined())
    parameters_.push_back(
        {.name = prefix_ + std::string(name), .value = &constant, .frozen = true});
}

void Members::Add(std::string_view name, Module& child) {
  const size_t outer = prefix_.size();
  prefix_.append(name).push_back('.');
  child.Declare(*this);
  prefix_.resize(outer);
}

std::vector<Parameter> Module::Parameters() {
  Members members;
  Declare(members);
  std::set<std::string_view> names;
  for (const Parameter& parameter : members.parameters_) {
    Require(names.insert(parameter.name).second, "Module", "two parameters are named ",
            parameter.name);
  }
  return std::move(members.parameters_);
}

TensorMap Module::Weights() const {
  TensorMap weights;
  // Declare only hands out addresses, and they are only read here.
  for (const Parameter& parameter : const_cast<Module*>(this)->Parameters()) {
    weights[parameter.name] = *parameter.value;
  }
  return weights;
}

absl::Status Module::SetWeights(const TensorMap& weights) {
  const TensorMap own = Weights();
  for (const auto& [name, given] : weights) {
    if (!own.contains(name))
      return internal::BadInput("no parameter is named ", internal::Quoted(name));
  }
  for (const auto& [name, parameter] : own) {
    const auto given = weights.find(name);
    if (given == weights.end()) return internal::BadInput("parameter ", name, " is missing");
    const DType dtype = parameter.dtype();
    if (given->second.shape() != parameter.shape() ||
        (IsFloat(dtype) ? !IsFloat(given->second.dtype()) : given->second.dtype() != dtype)) {
      return internal::BadInput("parameter ", name, " must be ",
                                IsFloat(dtype) ? "floats" : Name(dtype), " of shape ",
                                parameter.shape(), ", got ", given->second);
    }
  }
  for (const Parameter& parameter : Parameters())
    parameter.value->CopyFrom(weights.at(parameter.name));
  return absl::OkStatus();
}

}  // namespace reel
