// A ConfigSchema's YAML form.
#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "reel/core/config.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/core/internal/yaml.h"

namespace reel {
namespace {

using internal::BadInput;
using internal::YamlNode;
using Kind = YamlNode::Kind;

constexpr size_t kMostOpenValues = 100'000;
constexpr size_t kMostOpenNameBytes = 1024;
// A longer list has a line for each word.
constexpr size_t kMostWordsInLine = 32;

// A key with its words, or a section with its parts, in the order of their declaration.
struct Outline {
  Outline& Part(const std::string& part_name) {
    const auto found = std::ranges::find(parts, part_name, &Outline::name);
    return found != parts.end() ? *found : parts.emplace_back(Outline{.name = part_name});
  }

  void WriteParts(const std::string& indent, std::string& yaml) const {
    for (const Outline& part : parts) {
      yaml += indent + part.name + ":" + part.value + "\n";
      part.WriteParts(indent + "  ", yaml);
    }
  }

  std::string name;
  // All that follows the colon.
  std::string value;
  std::vector<Outline> parts;
};

}  // namespace

class ConfigSchema::YamlReader {
 public:
  YamlReader(ConfigSchema& schema, std::string_view source) : schema_(schema), source_(source) {}

  absl::Status ReadSection(const YamlNode& section, const std::string& prefix) {
    if (section.kind == Kind::kNull) return absl::OkStatus();
    if (section.kind != Kind::kMap)
      return BadInput(At(section.line), ": expected lines of `key: value`");
    for (const auto& [key, line, value] : section.entries) {
      const std::string name = prefix + key;
      if (const auto [first, fresh] = lines_.emplace(name, line); !fresh)
        return BadInput(At(line), ": ", name, " was already set on line ", first->second);
      if (const OpenSection* open = schema_.FindOpenSection(name)) {
        const Words path = absl::StrSplit(name.substr(open->name.size()), '.', absl::SkipEmpty());
        REEL_RETURN_IF_ERROR(ReadOpen(*value, {.path = path, .origin = At(line)}, *open));
      } else if (IsSection(name, *value)) {
        REEL_RETURN_IF_ERROR(ReadSection(*value, name + "."));
      } else {
        schema_.Grow(name, value->kind == Kind::kList);
        REEL_RETURN_IF_ERROR(schema_.Set(name, WordsFor(schema_.Find(name), *value), At(line)));
      }
    }
    return absl::OkStatus();
  }

 private:
  bool IsSection(const std::string& name, const YamlNode& value) const {
    if (value.kind != Kind::kMap && value.kind != Kind::kNull) return false;
    return schema_.IsSection(name) ||
           (schema_.FindGrowth(name) != nullptr && name.size() <= kMostOpenNameBytes &&
            lines_.size() <= kMostOpenValues);
  }

  absl::Status ReadOpen(const YamlNode& value, Setting setting, const OpenSection& open) {
    const auto refuse = [&](const char* cause) {
      return BadInput(setting.origin, ": ", open.name, cause);
    };
    open_values_ += 1 + value.elements.size();
    // Each setting has a copy of the keys that lead to it.
    if (open_values_ > kMostOpenValues ||
        absl::StrJoin(setting.path, ".").size() > kMostOpenNameBytes)
      return refuse(" is too large");
    if (!value.entries.empty()) {
      std::set<std::string> keys;
      for (const YamlNode::Entry& entry : value.entries) {
        Setting inner = {.path = setting.path, .origin = At(entry.line)};
        const std::string& key = inner.path.emplace_back(entry.key);
        if (key.empty() || !keys.insert(key).second)
          return BadInput(inner.origin, ": ", open.name, " has the key ", internal::Quoted(key),
                          key.empty() ? "" : " twice");
        REEL_RETURN_IF_ERROR(ReadOpen(*entry.value, inner, open));
      }
      return absl::OkStatus();
    }
    setting.is_list = value.kind == Kind::kList;
    if (value.kind == Kind::kScalar) setting.values = {value.text};
    if (setting.path.empty())
      return !setting.values.empty() || setting.is_list ? refuse(" must be lines of `key: value`")
                                                        : absl::OkStatus();
    for (const YamlNode::Pointer& element : value.elements) {
      const std::optional<Words> words = WordsOf(*element);
      if (!words) return refuse(" takes values, lists of them, and lists of such lists");
      setting.values.push_back(
          Setting{.values = *words, .is_list = element->kind == Kind::kList}.AsOneValue());
    }
    open.settings->push_back(std::move(setting));
    return absl::OkStatus();
  }

  // Of a scalar, or of a list of them.
  static std::optional<Words> WordsOf(const YamlNode& value) {
    if (value.kind == Kind::kScalar) return Words{value.text};
    if (value.kind != Kind::kList) return std::nullopt;
    Words words;
    for (const YamlNode::Pointer& element : value.elements) {
      if (element->kind != Kind::kScalar) return std::nullopt;
      words.push_back(element->text);
    }
    return words;
  }

  static std::optional<Words> WordsFor(const Key* key, const YamlNode& value) {
    if (key != nullptr && key->arity == Arity::kMap) return internal::NamesAndValuesOf(value);
    const bool takes_list = key != nullptr && key->arity != Arity::kOne;
    return value.kind == Kind::kList && !takes_list ? std::nullopt : WordsOf(value);
  }

  std::string At(int line) const { return internal::Text(source_, ":", line); }

  ConfigSchema& schema_;
  std::string_view source_;
  std::map<std::string, int> lines_;
  size_t open_values_ = 0;
};

absl::Status ConfigSchema::ReadFile(const std::filesystem::path& path) {
  REEL_ASSIGN_OR_RETURN(const std::string yaml, internal::ReadFile(path, internal::kMostYamlBytes));
  return ReadYaml(yaml, path.string());
}

absl::Status ConfigSchema::ReadYaml(const std::string& yaml, std::string_view source) {
  REEL_ASSIGN_OR_RETURN(const YamlNode::Pointer root, internal::ParseYaml(yaml, source));
  return YamlReader(*this, source).ReadSection(*root, "");
}

std::vector<std::string> internal::ConfigKey::YamlWords() const {
  Words words = get();
  for (bool is_name = false; std::string & word : words) {
    is_name = arity == Arity::kMap && !is_name;
    word =
        is_text || is_name || word.empty() ? internal::YamlText(word) : internal::YamlNumber(word);
  }
  return words;
}

std::string ConfigSchema::ToYaml() const {
  Outline root;
  for (const Key& key : keys_) {
    Outline* place = &root;
    std::string indent;
    for (const auto part : absl::StrSplit(key.name, '.')) {
      place = &place->Part(std::string(part));
      indent += "  ";
    }
    const Words words = key.YamlWords();
    const std::string bullet = "\n" + indent + "- ";
    place->value = words.size() > kMostWordsInLine && key.arity != Arity::kMap
                       ? bullet + absl::StrJoin(words, bullet)
                       : internal::Text(' ', key.InOneLine(words));
  }
  std::string yaml;
  root.WriteParts("", yaml);
  return yaml;
}

}  // namespace reel
