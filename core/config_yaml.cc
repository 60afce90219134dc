// A ConfigSchema's YAML form.
#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include "reel/core/config.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"

namespace reel {

namespace {

using internal::BadInput;

constexpr size_t kMostBytes = size_t{1} << 20;
constexpr int kMostNesting = 16;
constexpr int kMostDocuments = 16;
constexpr int kMostOpenValues = 100'000;

// Follows a parse without building anything, and throws a YAML::Exception past the limits.
class LimitGuard final : public YAML::EventHandler {
 public:
  // yaml-cpp finds empty documents without end in a text that has a stray comma at the top level.
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (++documents_ > kMostDocuments)
      throw YAML::Exception(mark, "expected lines of `key: value`");
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {
    Descend(mark);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t,
                  YAML::EmitterStyle::value) override {
    Descend(mark);
  }
  void OnSequenceEnd() override { --depth_; }
  void OnMapEnd() override { --depth_; }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t,
                const std::string&) override {}

 private:
  void Descend(const YAML::Mark& mark) {
    if (++depth_ > kMostNesting)
      throw YAML::Exception(mark, internal::Text("nested deeper than the limit of ", kMostNesting));
  }

  int documents_ = 0;
  int depth_ = 0;
};

std::vector<YAML::Node> LoadWithinLimits(const std::string& yaml) {
  std::istringstream text(yaml);
  YAML::Parser parser(text);
  for (LimitGuard guard; parser.HandleNextDocument(guard);) {
  }
  return YAML::LoadAll(yaml);
}

}  // namespace

class ConfigSchema::YamlReader {
 public:
  YamlReader(ConfigSchema& schema, std::string_view source) : schema_(schema), source_(source) {}

  absl::Status Read(const std::string& yaml) {
    try {
      std::vector<YAML::Node> documents = LoadWithinLimits(yaml);
      std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
      if (documents.size() > 1) {
        return BadInput(At(documents[1].Mark()), ": a config is one YAML document, not several");
      }
      return documents.empty() ? absl::OkStatus() : ReadSection(documents[0], "");
    } catch (const YAML::Exception& error) {
      const bool has_tabs = yaml.find("\n\t") != std::string::npos;
      return BadInput(At(error.mark), ": not valid YAML: ", internal::Quoted(error.msg),
                      has_tabs ? "; indent with spaces, not tabs" : "");
    }
  }

 private:
  // Descends only into declared sections, so aliases cannot keep it busy.
  absl::Status ReadSection(const YAML::Node& section, const std::string& prefix) {
    if (!section.IsMap()) return BadInput(At(section.Mark()), ": expected lines of `key: value`");
    for (const auto& entry : section) {
      const std::string name = prefix + entry.first.Scalar();
      const YAML::Mark mark = entry.first.Mark();
      const YAML::Node& value = entry.second;
      if (const auto [first, fresh] = lines_.emplace(name, mark.line + 1); !fresh) {
        return BadInput(At(mark), ": ", name, " was already set on line ", first->second);
      }
      if (const OpenSection* open = schema_.FindOpenSection(name)) {
        const Words path = absl::StrSplit(name.substr(open->name.size()), '.', absl::SkipEmpty());
        REEL_RETURN_IF_ERROR(ReadOpen(value, {.path = path, .origin = At(mark)}, *open));
        continue;
      }
      if (schema_.IsSection(name) && value.IsNull()) continue;
      const Key* key = schema_.Find(name);
      REEL_RETURN_IF_ERROR(
          schema_.IsSection(name) && value.IsMap()
              ? ReadSection(value, name + ".")
              : schema_.Set(name, WordsOf(value, key != nullptr && key->arity != Arity::kOne),
                            At(mark)));
    }
    return absl::OkStatus();
  }

  // Aliases can make this endless, so it keeps count.
  absl::Status ReadOpen(const YAML::Node& value, Setting setting, const OpenSection& open) {
    const auto refuse = [&](const char* cause) {
      return BadInput(setting.origin, ": ", open.name, cause);
    };
    open_values_ += 1 + value.size();
    if (open_values_ > kMostOpenValues || setting.path.size() > kMostNesting)
      return refuse(" is too large, or holds itself");
    if (value.IsMap() && value.size() > 0) {
      std::set<std::string> keys;
      for (const auto& entry : value) {
        Setting inner = {.path = setting.path, .origin = At(entry.first.Mark())};
        const std::string& key = inner.path.emplace_back(entry.first.Scalar());
        if (key.empty() || !keys.insert(key).second)
          return BadInput(inner.origin, ": ", open.name, " has the key ", internal::Quoted(key),
                          key.empty() ? "" : " twice");
        REEL_RETURN_IF_ERROR(ReadOpen(entry.second, inner, open));
      }
      return absl::OkStatus();
    }
    setting.is_list = value.IsSequence();
    if (setting.path.empty())
      return value.IsScalar() || setting.is_list ? refuse(" must be lines of `key: value`")
                                                 : absl::OkStatus();
    if (value.IsScalar()) setting.values = {value.Scalar()};
    for (size_t i = 0; setting.is_list && i < value.size(); ++i) {
      const std::optional<Words> words = WordsOf(value[i], true);
      if (!words) return refuse(" takes values, lists of them, and lists of such lists");
      open_values_ += words->size();
      if (open_values_ > kMostOpenValues) return refuse(" is too large");
      setting.values.push_back(
          Setting{.values = *words, .is_list = value[i].IsSequence()}.AsOneValue());
    }
    open.settings->push_back(std::move(setting));
    return absl::OkStatus();
  }

  static std::optional<Words> WordsOf(const YAML::Node& value, bool takes_list) {
    if (value.IsScalar()) return Words{value.Scalar()};
    if (!value.IsSequence() || !takes_list) return std::nullopt;
    Words words;
    for (const YAML::Node& element : value) {
      if (!element.IsScalar()) return std::nullopt;
      words.push_back(element.Scalar());
    }
    return words;
  }

  std::string At(const YAML::Mark& mark) const {
    return internal::Text(source_, ":", std::max(mark.line, 0) + 1);
  }

  ConfigSchema& schema_;
  std::string_view source_;
  std::map<std::string, int> lines_;
  size_t open_values_ = 0;
};

absl::Status ConfigSchema::ReadFile(const std::filesystem::path& path) {
  REEL_ASSIGN_OR_RETURN(const std::string yaml, internal::ReadFile(path, kMostBytes));
  return ReadYaml(yaml, path.string());
}

absl::Status ConfigSchema::ReadYaml(const std::string& yaml, std::string_view source) {
  if (yaml.size() > kMostBytes)
    return BadInput(source, ": larger than the limit of ", kMostBytes, " bytes");
  // yaml-cpp does not end a line at a lone CR, and would take such a file for one long comment.
  const bool only_cr = yaml.find('\n') == std::string::npos;
  return YamlReader(*this, source).Read(only_cr ? absl::StrReplaceAll(yaml, {{"\r", "\n"}}) : yaml);
}

std::string ConfigSchema::ToYaml() const {
  const YAML::Node root(YAML::NodeType::Map);
  for (const Key& key : keys_) {
    YAML::Node node = root;
    for (const auto part : absl::StrSplit(key.name, '.')) node.reset(node[std::string(part)]);
    if (key.IsWrittenAsList()) {
      node = key.get();
      node.SetStyle(YAML::EmitterStyle::Flow);
    } else {
      node = key.get().front();
    }
  }
  return YAML::Dump(root) + "\n";
}

}  // namespace reel
