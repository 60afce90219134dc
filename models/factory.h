// What the factories of branches and of loss terms share.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "reel/models/config.h"

namespace reel {

// Makes one kind of Part. Any function from a ModelConfig to a part converts to it.
template <typename Part>
struct Factory {
  using Plain = std::function<std::unique_ptr<Part>(const ModelConfig&)>;

  Factory() = default;
  template <std::convertible_to<Plain> Function>
    requires(!std::derived_from<Function, Factory>)
  Factory(Function function)  // NOLINT(google-explicit-constructor)
      : make([plain = Plain(std::move(function))](
                 const ModelConfig& model, const OwnKeys& /*own*/) { return plain(model); }) {}

  // For a class that is made from a ModelConfig and, if it has a nested `Config`, from one of
  // those. That struct declares the part's own keys.
  template <std::derived_from<Part> Class>
  void SetClass() {
    if constexpr (requires { typename Class::Config; }) {
      keys = OwnKeys::Of(typename Class::Config());
      make = [](const ModelConfig& model, const OwnKeys& own) {
        return std::make_unique<Class>(model, own.As<typename Class::Config>());
      };
    } else {
      make = [](const ModelConfig& model, const OwnKeys& /*own*/) {
        return std::make_unique<Class>(model);
      };
    }
  }

  // With its own keys at their defaults.
  std::unique_ptr<Part> operator()(const ModelConfig& model) const { return make(model, keys); }

  std::function<std::unique_ptr<Part>(const ModelConfig&, const OwnKeys&)> make;
  // The defaults of its own keys, if it has any.
  OwnKeys keys;
};

// The names in a map of factories, with commas between.
template <typename Factories>
std::string NamesOf(const Factories& factories) {
  std::string names;
  for (const auto& [name, factory] : factories) names += (names.empty() ? "" : ", ") + name;
  return names;
}

// Has `parts` adopt the keys of each of `factories`.
template <typename Factories>
absl::Status AdoptKeys(const std::string& section, const Factories& factories, PartKeys& parts) {
  absl::Status status;
  for (const auto& [name, factory] : factories)
    status.Update(parts.Adopt(section, name, factory.keys));
  return status;
}

// Leaves `parts` with the keys of the parts that are `used`, and fails if one of those keys belongs
// to none of `factories`.
template <typename Factories>
absl::Status SettleKeys(const std::string& section, const Factories& factories,
                        const std::vector<std::string>& used, PartKeys& parts) {
  parts.KeepOnly(used);
  absl::Status adopted = AdoptKeys(section, factories, parts);
  if (!adopted.ok()) return adopted;
  parts.KeepOnly(used);
  return parts.CheckAdopted(section);
}

}  // namespace reel
