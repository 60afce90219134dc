#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

namespace reel {

// The values that a numeric key accepts, ends included.
template <typename T>
struct Range {
  T least = 0;
  T most = std::numeric_limits<T>::max();
};

// A switch that Reel can also set from the data.
enum class Toggle : uint8_t { kAuto, kOn, kOff };

// What a key's value decides. Resuming, warm starts, ranks, sweeps and evaluation all go by this.
enum class Affects : uint8_t {
  // What a training step computes. A key that says nothing else is of this kind.
  kSteps,
  // That, and the form of weights that a warm start must take over.
  kShape,
  // Which events are read from a log's files.
  kEvents,
  // Which of them are held out, and how they are scored.
  kTargets,
  // Where a run starts from, and when it validates and ends.
  kCourse,
  // Only how results are rounded.
  kRounding,
  // Only how long training takes.
  kSpeed,
  // Only where the log is found, and where the work is done.
  kPlace,
  // Only where a run's files go, and what they call things.
  kOutput,
};

// One entry of a section whose keys the file chooses.
struct Setting {
  // The keys that lead to it from that section.
  std::vector<std::string> path;
  // Each as ConfigSchema::Override takes it. There is none under a key that has no value.
  std::vector<std::string> values;
  bool is_list = false;
  // Its file and line, as the start of an error message.
  std::string origin;

  // All of the values as one, for a key that takes a list.
  std::string AsOneValue() const;
};

namespace internal {

struct ConfigKey {
  // One word, or any number for a list. A map has each name followed by its value.
  using Words = std::vector<std::string>;
  enum class Arity : uint8_t { kOne, kList, kOneOrList, kMap };

  // Its words as Override takes them, and as scalars of YAML.
  Words PlainWords() const;
  Words YamlWords() const;
  // Either of those, in brackets if they are a list.
  std::string InOneLine(const Words& words) const;

  std::string accepts;
  std::function<bool(const Words&)> set;
  std::function<Words()> get;
  Arity arity = Arity::kOne;
  // Whether its words are the user's own, and not numbers or choices.
  bool is_text = false;
  std::string name;
  std::string help;
  Affects affects = Affects::kSteps;
  // Where it was last set, as the start of an error message.
  mutable std::string origin;
};

}  // namespace internal

class ConfigSchema;

// Declares the keys of one section of a config. A key is bound to a field, whose initial value is
// its default:
//
//   struct ConvConfig {
//     int64_t width = 4;
//     void Declare(Keys keys) { keys.Add("width", width, {1, 8}, "Events that a kernel spans."); }
//   };
class Keys {
 public:
  Keys Section(std::string_view name) const;
  // The same section, for keys and sections that affect `what`.
  Keys Affecting(Affects what) const { return {*schema_, prefix_, what}; }

  void Add(std::string_view name, int64_t& field, Range<int64_t> range, std::string_view help);
  void Add(std::string_view name, double& field, Range<double> range, std::string_view help);
  // The word `none` leaves it empty.
  void Add(std::string_view name, std::optional<double>& field, std::string_view help);
  void Add(std::string_view name, bool& field, std::string_view help);
  void Add(std::string_view name, Toggle& field, std::string_view help);
  void Add(std::string_view name, std::string& field, std::string_view help);
  void Add(std::string_view name, std::vector<int64_t>& field, Range<int64_t> range,
           std::string_view help);
  void Add(std::string_view name, std::vector<std::string>& field, std::string_view help);
  // One path or a list. A path may hold commas, so on the command line a list needs its brackets.
  void AddPaths(std::string_view name, std::vector<std::string>& field, std::string_view help);

  // A section that may hold any keys, nested or dotted. An override replaces the entry of its name.
  // ToYaml and Values leave it out.
  void AddOpenSection(std::string_view name, std::vector<Setting>& field, std::string_view help);

  // Sections under `name` that the file names, each with the keys that a T declares.
  template <typename T>
  void AddSections(std::string_view name, std::map<std::string, T>& field, std::string_view help) {
    const Keys all = Section(name);
    for (auto& [own, section] : field) section.Declare(all.Section(own));
    AddGrowth(name, help,
              [all, &field](const std::string& own) { field[own].Declare(all.Section(own)); });
  }

  // Makes `name` an error that says `reason`, for a key or a section that belongs elsewhere.
  void Refuse(std::string_view name, std::string_view reason);

  // A key that takes one of a few words.
  template <typename T>
  void Choose(std::string_view name, T& field,
              const std::vector<std::pair<std::string, std::type_identity_t<T>>>& choices,
              std::string_view help) {
    std::vector<std::string> words(choices.size());
    std::ranges::transform(choices, words.begin(), [](const auto& choice) { return choice.first; });
    const auto selected = [&field, choices] {
      return std::ranges::find(choices, field, &std::pair<std::string, T>::second) -
             choices.begin();
    };
    AddChoices(
        name, words, [&field, choices](size_t i) { field = choices[i].second; }, selected, help);
  }

  // Names that the user chooses, each with a value, as in {view: 0.1, "add to cart": 1}. The key
  // `name.view` sets one of them.
  void Add(std::string_view name, std::map<std::string, double>& field, Range<double> range,
           std::string_view help);
  void Add(std::string_view name, std::map<std::string, std::string>& field, std::string_view help);
  // The same where a value is one of `words`, which are in the order of an enum's values.
  template <typename Enum>
  void ChooseEach(std::string_view name, std::map<std::string, Enum>& field,
                  const std::vector<std::string>& words, std::string_view help) {
    const auto set = [&field](const Places& places) {
      field.clear();
      for (const auto& [own, place] : places) field[own] = static_cast<Enum>(place);
    };
    const auto get = [&field] {
      Places places;
      for (const auto& [own, value] : field) places[own] = static_cast<size_t>(value);
      return places;
    };
    AddChoicesByName(name, words, set, get, help);
  }

  // A condition on the finished config. If it fails, the error is `complaint` at key `name`, or
  // where that was never set, at the first of this section's keys `others` that was.
  void Check(std::string_view name, std::function<bool()> holds, std::string_view complaint,
             const std::vector<std::string>& others = {});

 private:
  friend class ConfigSchema;
  friend class PartKeys;

  Keys(ConfigSchema& schema, std::string prefix, Affects affects)
      : schema_(&schema), prefix_(std::move(prefix)), affects_(affects) {}
  void AddKey(std::string_view name, std::string_view help, internal::ConfigKey key);
  // The two functions set and give the field as a place among `words`.
  void AddChoices(std::string_view name, const std::vector<std::string>& words,
                  const std::function<void(size_t)>& select,
                  const std::function<size_t()>& selected, std::string_view help);
  using Places = std::map<std::string, size_t>;
  void AddChoicesByName(std::string_view name, const std::vector<std::string>& words,
                        const std::function<void(const Places&)>& select,
                        const std::function<Places()>& selected, std::string_view help);
  void AddGrowth(std::string_view name, std::string_view help,
                 std::function<void(const std::string&)> add_section);
  std::string FullName(std::string_view name) const { return prefix_ + std::string(name); }

  ConfigSchema* schema_;
  std::string prefix_;
  Affects affects_;
};

// Reads and writes the fields of a config object by their dotted names. It is strict: a key that is
// unknown, repeated or ill-typed is an error that gives its file and line.
class ConfigSchema {
 public:
  // `config` has a method Declare(Keys), and outlives the schema.
  template <typename Config>
  explicit ConfigSchema(Config& config) {
    config.Declare(keys());
  }

  // What it has declared refers to it.
  ConfigSchema(const ConfigSchema&) = delete;
  ConfigSchema& operator=(const ConfigSchema&) = delete;

  // For declaring more.
  Keys keys() { return {*this, "", Affects::kSteps}; }

  absl::Status ReadFile(const std::filesystem::path& path);
  // `source` names the text in errors.
  absl::Status ReadYaml(const std::string& yaml, std::string_view source);
  // For what a program stored: from now on, keys of parts that this one lacks are kept as they are.
  // See PartKeys.
  void KeepUnknownParts() { keeps_unknown_parts_ = true; }
  // Applies "dotted.key=value". A list is written "a,b" or "[a, b]", and any of its words may be in
  // YAML's quotes. `origin` starts any error.
  absl::Status Override(std::string_view assignment, const std::string& origin = "command line");
  absl::Status OverrideEach(const std::vector<std::string>& assignments);
  // Tests every range, and the conditions between keys. Call it once everything has been read.
  absl::Status Validate() const;

  // Every key with its value, in a form that ReadYaml restores exactly, as does any other parser.
  std::string ToYaml() const;
  // The same by dotted name, each as Override takes it.
  std::map<std::string, std::string> Values() const;
  // The keys that a file or an override has set.
  std::vector<std::string> Given() const;
  // Whether there is a key `name`, which affects one of `kinds`.
  bool KeyAffects(std::string_view name, std::span<const Affects> kinds) const;
  // A Markdown table of every key: what it accepts, its value, and its help.
  std::string ToMarkdown() const;

 private:
  friend class Keys;
  friend class PartKeys;

  using Key = internal::ConfigKey;
  using Words = Key::Words;
  using Arity = Key::Arity;

  struct Condition {
    std::string key;
    std::function<bool()> holds;
    std::string complaint;
    std::vector<std::string> others;
  };

  struct OpenSection {
    std::string name;
    std::string help;
    std::vector<Setting>* settings;
  };

  // Where sections appear as their keys are set.
  struct Growth {
    // With its dot.
    std::string prefix;
    // Empty for the sections of unknown parts.
    std::string help;
    // Declares keys, given what follows the prefix in the name of one that is missing.
    std::function<void(const std::string& rest, bool is_list)> grow;
  };

  class YamlReader;

  // The one to which the missing key or section `name` would belong.
  const Growth* FindGrowth(const std::string& name) const;
  // Declares the key `name` if it is missing, and can be.
  void Grow(const std::string& name, bool is_list);

  // Sets key `name`. No words stand for a value of the wrong kind.
  absl::Status Set(const std::string& name, const std::optional<Words>& words,
                   const std::string& origin);
  // The key of the map in which `name` is an entry.
  const Key* FindMapOf(const std::string& name) const;
  static absl::Status Mismatch(const Key& key, const std::optional<Words>& words,
                               const std::string& origin);
  const Key* Find(std::string_view name) const;
  // The one that is `name`, or holds it.
  const OpenSection* FindOpenSection(const std::string& name) const;
  bool IsSection(const std::string& name) const;
  std::string NearestName(std::string_view name) const;

  std::vector<Key> keys_;
  std::vector<OpenSection> open_sections_;
  std::vector<Growth> growths_;
  bool keeps_unknown_parts_ = false;
  std::map<std::string, std::string> refusals_;
  std::vector<Condition> conditions_;
};

// Applies "dotted.key=value" to `config`, and validates it.
template <typename Config>
absl::StatusOr<Config> WithOverrides(Config config, const std::vector<std::string>& overrides) {
  ConfigSchema schema(config);
  if (absl::Status status = schema.OverrideEach(overrides); !status.ok()) return status;
  if (absl::Status status = schema.Validate(); !status.ok()) return status;
  return config;
}

}  // namespace reel
