// How each type of key turns words into a value and back.
#include <algorithm>
#include <array>
#include <charconv>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "reel/core/config.h"
#include "reel/core/error.h"
#include "reel/core/internal/status.h"

namespace reel {
namespace {

using internal::ConfigKey;
using Words = std::vector<std::string>;

bool ParseNumber(const std::string& word, int64_t& value) { return absl::SimpleAtoi(word, &value); }
bool ParseNumber(const std::string& word, double& value) { return absl::SimpleAtod(word, &value); }

// Leaves `field` alone unless `word` is a number in range.
template <typename T>
bool ParseInto(const std::string& word, Range<T> range, T& field) {
  T value = 0;
  const bool valid = ParseNumber(word, value) && value >= range.least && value <= range.most;
  if (valid) field = value;
  return valid;
}

// The shortest text that reads back as `value`.
template <typename T>
std::string Format(T value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

template <typename T>
std::string Describe(std::string_view kind, Range<T> range) {
  return internal::Text(kind, " from ", Format(range.least),
                        range.most == Range<T>().most ? " up" : " to " + Format(range.most));
}

template <typename T>
ConfigKey NumberKey(std::string_view kind, T& field, Range<T> range) {
  return {Describe(kind, range),
          [&field, range](const Words& words) { return ParseInto(words[0], range, field); },
          [&field] { return Words{Format(field)}; }};
}

// As in "a, b or c".
std::string OneOf(const Words& words) {
  std::string text;
  for (const std::string& word : words) {
    if (!text.empty()) text += &word == &words.back() ? " or " : ", ";
    text += word;
  }
  return text;
}

// `parse(word, value)` and `format(value)` are for one of its values.
template <typename T, typename Parse, typename Format>
ConfigKey MapKey(const std::string& accepts,
                 const std::function<void(const std::map<std::string, T>&)>& store,
                 const std::function<std::map<std::string, T>()>& load, const Parse& parse,
                 const Format& format) {
  const auto set = [=](const Words& words) {
    std::map<std::string, T> entries;
    for (size_t i = 0; i < words.size(); i += 2) {
      if (entries.contains(words[i]) || !parse(words.at(i + 1), entries[words[i]])) return false;
    }
    store(entries);
    return true;
  };
  const auto get = [=] {
    Words words;
    for (const auto& [name, value] : load()) words.insert(words.end(), {name, format(value)});
    return words;
  };
  return {"a map from names to " + accepts, set, get, ConfigKey::Arity::kMap};
}

ConfigKey TextsKey(const char* accepts, std::vector<std::string>& field, ConfigKey::Arity arity) {
  const auto set = [&field](const Words& words) {
    field = words;
    return true;
  };
  return {accepts, set, [&field] { return field; }, arity, /*is_text=*/true};
}

}  // namespace

Keys Keys::Section(std::string_view name) const {
  return {*schema_, FullName(name) + ".", affects_};
}

void Keys::AddKey(std::string_view name, std::string_view help, ConfigKey key) {
  key.name = FullName(name);
  key.help = help;
  key.affects = affects_;
  Require(schema_->Find(key.name) == nullptr, "Keys", "two keys are named ", key.name);
  schema_->keys_.push_back(std::move(key));
}

void Keys::Add(std::string_view name, int64_t& field, Range<int64_t> range, std::string_view help) {
  AddKey(name, help, NumberKey("an integer", field, range));
}

void Keys::Add(std::string_view name, double& field, Range<double> range, std::string_view help) {
  AddKey(name, help, NumberKey("a number", field, range));
}

void Keys::Add(std::string_view name, std::optional<double>& field, std::string_view help) {
  const auto set = [&field](const Words& words) {
    const bool none = absl::EqualsIgnoreCase(words[0], "none");
    double value = 0;
    if (!none && !ParseInto(words[0], {std::numeric_limits<double>::lowest()}, value)) return false;
    field = none ? std::nullopt : std::optional(value);
    return true;
  };
  AddKey(name, help,
         {"a number or none", set, [&field] { return Words{field ? Format(*field) : "none"}; }});
}

void Keys::Add(std::string_view name, bool& field, std::string_view help) {
  Choose(name, field, {{"true", true}, {"false", false}}, help);
}

void Keys::Add(std::string_view name, Toggle& field, std::string_view help) {
  Choose(name, field, {{"auto", Toggle::kAuto}, {"true", Toggle::kOn}, {"false", Toggle::kOff}},
         help);
}

void Keys::Add(std::string_view name, std::string& field, std::string_view help) {
  const auto set = [&field](const Words& words) {
    field = words[0];
    return true;
  };
  AddKey(
      name, help,
      {.accepts = "text", .set = set, .get = [&field] { return Words{field}; }, .is_text = true});
}

void Keys::Add(std::string_view name, std::vector<int64_t>& field, Range<int64_t> range,
               std::string_view help) {
  const auto set = [&field, range](const Words& words) {
    std::vector<int64_t> values(words.size());
    for (size_t i = 0; i < words.size(); ++i) {
      if (!ParseInto(words[i], range, values[i])) return false;
    }
    field = values;
    return true;
  };
  const auto get = [&field] {
    Words words(field.size());
    std::ranges::transform(field, words.begin(), Format<int64_t>);
    return words;
  };
  AddKey(name, help, {Describe("a list of integers", range), set, get, ConfigKey::Arity::kList});
}

void Keys::Add(std::string_view name, std::vector<std::string>& field, std::string_view help) {
  AddKey(name, help, TextsKey("a list of names", field, ConfigKey::Arity::kList));
}

void Keys::AddPaths(std::string_view name, std::vector<std::string>& field, std::string_view help) {
  AddKey(name, help, TextsKey("a path or a list of them", field, ConfigKey::Arity::kOneOrList));
}

void Keys::AddOpenSection(std::string_view name, std::vector<Setting>& field,
                          std::string_view help) {
  schema_->open_sections_.push_back({FullName(name), std::string(help), &field});
}

void Keys::AddGrowth(std::string_view name, std::string_view help,
                     std::function<void(const std::string&)> add_section) {
  const auto grow = [schema = schema_, prefix = FullName(name) + ".", add = std::move(add_section)](
                        const std::string& rest, bool /*is_list*/) {
    const std::string own = rest.substr(0, rest.find('.'));
    if (!schema->IsSection(prefix + own)) add(own);
  };
  schema_->growths_.push_back({FullName(name) + ".", std::string(help), grow});
}

void Keys::Refuse(std::string_view name, std::string_view reason) {
  schema_->refusals_[FullName(name)] = reason;
}

void Keys::AddChoices(std::string_view name, const Words& words,
                      const std::function<void(size_t)>& select,
                      const std::function<size_t()>& selected, std::string_view help) {
  const auto set = [=](const Words& given) {
    const auto found = std::ranges::find(words, absl::AsciiStrToLower(given[0]));
    if (found != words.end()) select(found - words.begin());
    return found != words.end();
  };
  const auto get = [=] { return Words{selected() < words.size() ? words[selected()] : ""}; };
  AddKey(name, help, {OneOf(words), set, get});
}

void Keys::Add(std::string_view name, std::map<std::string, double>& field, Range<double> range,
               std::string_view help) {
  AddKey(
      name, help,
      MapKey<double>(
          Describe("numbers", range), [&field](const auto& entries) { field = entries; },
          [&field] { return field; },
          [range](const std::string& word, double& value) { return ParseInto(word, range, value); },
          Format<double>));
}

void Keys::Add(std::string_view name, std::map<std::string, std::string>& field,
               std::string_view help) {
  const auto parse = [](const std::string& word, std::string& value) {
    value = word;
    return true;
  };
  ConfigKey key = MapKey<std::string>(
      "texts", [&field](const auto& entries) { field = entries; }, [&field] { return field; },
      parse, std::identity());
  key.is_text = true;
  AddKey(name, help, std::move(key));
}

void Keys::AddChoicesByName(std::string_view name, const Words& words,
                            const std::function<void(const Places&)>& select,
                            const std::function<Places()>& selected, std::string_view help) {
  const auto parse = [words](const std::string& word, size_t& place) {
    place = std::ranges::find(words, absl::AsciiStrToLower(word)) - words.begin();
    return place < words.size();
  };
  const auto format = [words](size_t place) { return place < words.size() ? words[place] : ""; };
  AddKey(name, help, MapKey<size_t>(OneOf(words), select, selected, parse, format));
}

void Keys::Check(std::string_view name, std::function<bool()> holds, std::string_view complaint,
                 const std::vector<std::string>& others) {
  Words names(others.size());
  std::ranges::transform(others, names.begin(),
                         [&](const std::string& other) { return FullName(other); });
  schema_->conditions_.push_back({FullName(name), std::move(holds), std::string(complaint), names});
}

}  // namespace reel
