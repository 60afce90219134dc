#pragma once

#include <any>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "reel/core/config.h"
#include "reel/core/error.h"

namespace reel {

// A part's own struct of keys, of any type with a method Declare(Keys). It may also be empty.
class OwnKeys {
 public:
  OwnKeys() = default;

  template <typename Config>
  static OwnKeys Of(Config config) {
    OwnKeys own;
    own.config_ = std::move(config);
    own.declare_ = [](std::any& held, Keys keys) {
      std::any_cast<Config&>(held).Declare(std::move(keys));
    };
    return own;
  }

  bool empty() const { return declare_ == nullptr; }

  // Throws if it holds another type.
  template <typename Config>
  const Config& As() const {
    const auto* config = std::any_cast<Config>(&config_);
    if (config == nullptr) Fail("OwnKeys", "a part's keys are not of the type that it declared");
    return *config;
  }

  void Declare(Keys keys) {
    if (!empty()) declare_(config_, std::move(keys));
  }

 private:
  std::any config_;
  void (*declare_)(std::any&, Keys) = nullptr;
};

// The keys that parts such as branches add to a section of a config, each under its own name.
//
// A stored config must be readable without the code of its parts. Their keys are then kept as
// words, until Adopt is told whose they are.
class PartKeys {
 public:
  template <typename Config>
  void Set(const std::string& part, Config config) {
    parts_[part] = OwnKeys::Of(std::move(config));
  }
  // `otherwise`, if the part has no keys here.
  const OwnKeys& Of(const std::string& part, const OwnKeys& otherwise) const;

  // Gives a part that has no keys here its `defaults`, changed by any words that were kept for it.
  // `section` is for errors, as in "model".
  absl::Status Adopt(const std::string& section, const std::string& part, const OwnKeys& defaults);
  // The same for each part that `other` knows.
  absl::Status AdoptLike(const std::string& section, const PartKeys& other);
  // Drops the keys of all other parts.
  void KeepOnly(const std::vector<std::string>& parts);
  // An error if any words have not been adopted.
  absl::Status CheckAdopted(const std::string& section) const;

  // Call it after the section's own keys have been declared.
  void Declare(Keys section);

 private:
  struct Words {
    std::vector<std::string> words;
    bool is_list = false;
  };

  static void DeclareWords(Keys section, const std::string& name, Words& kept);

  std::map<std::string, OwnKeys> parts_;
  // By names such as "part.key".
  std::map<std::string, Words> kept_;
};

}  // namespace reel
