// YAML as configs use it: a tree whose size is bounded, and scalars that every parser reads alike.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace reel::internal {

// Room for the paths of a log of some hundred thousand files.
inline constexpr size_t kMostYamlBytes = size_t{64} << 20;

struct YamlNode {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };
  // An alias shares the node of its anchor.
  using Pointer = std::shared_ptr<const YamlNode>;

  struct Entry {
    std::string key;
    int line = 0;
    Pointer value;
  };

  Kind kind = Kind::kNull;
  // From 1.
  int line = 1;
  // Of these three, only the one of its kind is filled. Entries include those that `<<` merges in.
  std::string text;
  std::vector<Pointer> elements;
  std::vector<Entry> entries;
};

// An error if ParseYaml would refuse `yaml` for its size.
absl::Status CheckYamlSize(std::string_view yaml);

// The one document of `yaml`, which is null if there is none. `source` names the text in errors.
absl::StatusOr<YamlNode::Pointer> ParseYaml(const std::string& yaml, std::string_view source);

// Each name of a map of scalars, followed by its value. Null is an empty map, and anything else
// gives nothing.
std::optional<std::vector<std::string>> NamesAndValuesOf(const YamlNode& map);

// A scalar that YAML 1.1 and 1.2 both read as `text`, and not as a number, a date or a switch.
std::string YamlText(const std::string& text);

// YAML 1.1 takes 1e-05 for a text, so this gives 1.0e-05. Other words stay as they are.
std::string YamlNumber(std::string word);

}  // namespace reel::internal
