#include "reel/core/config.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "reel/core/internal/status.h"
#include "reel/core/internal/yaml.h"

namespace reel {
namespace {

using internal::BadInput;
using internal::Quoted;

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string_view LastPart(std::string_view name) { return name.substr(name.rfind('.') + 1); }

bool IsPlainName(const std::string& name) {
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  return !name.empty() && std::ranges::all_of(name, is_plain) && internal::YamlText(name) == name;
}

bool IsBracketed(const std::string& text) { return text.starts_with('[') && text.ends_with(']'); }

// Where the word that starts at `start` ends: at the next comma outside its quotes, if it has any.
size_t EndOfWord(const std::string& list, size_t start) {
  const char quote = list[start];
  size_t end = start;
  while ((quote == '"' || quote == '\'') && end < list.size() && list[end] == quote) {
    for (++end; end < list.size() && list[end] != quote; ++end) {
      if (quote == '"' && list[end] == '\\') ++end;
    }
    if (++end > list.size()) return list.find(',', start);
  }
  return list.find(',', end);
}

std::string WithoutQuotes(const std::string& word) {
  if (!word.starts_with('"') && !word.starts_with('\'')) return word;
  const auto node = internal::ParseYaml(word, "");
  const bool is_quoted = word.size() > 1 && word.back() == word.front() && node.ok() &&
                         (*node)->kind == internal::YamlNode::Kind::kScalar;
  return is_quoted ? (*node)->text : word;
}

std::vector<std::string> SplitList(std::string text) {
  constexpr const char* kBetween = ", \t\n\v\f\r";
  if (IsBracketed(text)) text = text.substr(1, text.size() - 2);
  std::vector<std::string> words;
  for (size_t start = text.find_first_not_of(kBetween); start != std::string::npos;) {
    const size_t end = EndOfWord(text, start);
    std::string word = text.substr(start, end - start);
    absl::StripTrailingAsciiWhitespace(&word);
    words.push_back(WithoutQuotes(word));
    start = text.find_first_not_of(kBetween, end);
  }
  return words;
}

// The names and values of "{a: 1, b: 2}", or of "a:1,b:2", which needs no quotes in a shell.
std::optional<std::vector<std::string>> SplitMap(const std::string& text) {
  const auto map = internal::ParseYaml(
      text.starts_with('{') ? text : "{" + absl::StrReplaceAll(text, {{":", ": "}}) + "}", "");
  return map.ok() ? internal::NamesAndValuesOf(**map) : std::nullopt;
}

// A map's names and values, with this entry in place of any other of its name.
std::vector<std::string> WithEntry(const std::vector<std::string>& map, const std::string& name,
                                   const std::string& value) {
  std::vector<std::string> words = {name, value};
  for (size_t i = 0; i < map.size(); i += 2) {
    if (map[i] != name) words.insert(words.end(), {map[i], map[i + 1]});
  }
  return words;
}

// SplitList for a list that may hold lists, as in "[a, b], [c]".
std::vector<std::string> SplitNestedList(std::string text) {
  if (text.starts_with("[[") && text.ends_with("]]")) text = text.substr(1, text.size() - 2);
  if (text.find("],") == std::string::npos) return SplitList(text);
  std::vector<std::string> lists = absl::StrSplit(text, "],");
  for (std::string& list : lists) {
    if (&list != &lists.back()) list += ']';
    absl::StripAsciiWhitespace(&list);
  }
  return lists;
}

}  // namespace

std::string Setting::AsOneValue() const {
  const std::string joined = absl::StrJoin(values, ", ");
  return is_list ? "[" + joined + "]" : joined;
}

std::vector<std::string> ConfigSchema::Given() const {
  std::vector<std::string> names;
  for (const Key& key : keys_) {
    if (!key.origin.empty()) names.push_back(key.name);
  }
  return names;
}

absl::Status ConfigSchema::Override(std::string_view assignment, const std::string& origin) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) {
    return BadInput(origin, ": expected key=value, got ", Quoted(assignment));
  }
  const std::string name(assignment.substr(0, equals));
  const std::string value(assignment.substr(equals + 1));
  if (const OpenSection* open = FindOpenSection(name)) {
    if (name == open->name) return BadInput(origin, ": ", name, " is a section; set a key in it");
    const std::string rest = name.substr(open->name.size() + 1);
    std::erase_if(*open->settings, [&](const Setting& setting) {
      return (absl::StrJoin(setting.path, ".") + ".").starts_with(rest + ".");
    });
    const std::vector<std::string> values = SplitNestedList(value);
    open->settings->push_back({absl::StrSplit(rest, '.'), values, values.size() > 1, origin});
    return absl::OkStatus();
  }
  Grow(name, IsBracketed(value));
  const Key* key = Find(name);
  const Arity arity = key != nullptr ? key->arity : Arity::kOne;
  if (arity == Arity::kMap) return Set(name, SplitMap(value), origin);
  const bool is_list = arity == Arity::kList || (arity == Arity::kOneOrList && IsBracketed(value));
  if (is_list) return Set(name, SplitList(value), origin);
  // ToMarkdown shows the empty text in quotes, and there may be no shell to remove them.
  return Set(name, Words{value == "\"\"" ? "" : value}, origin);
}

absl::Status ConfigSchema::OverrideEach(const std::vector<std::string>& assignments) {
  for (const std::string& assignment : assignments) REEL_RETURN_IF_ERROR(Override(assignment));
  return absl::OkStatus();
}

absl::Status ConfigSchema::Set(const std::string& name, const std::optional<Words>& words,
                               const std::string& origin) {
  for (const auto& [refused, reason] : refusals_) {
    if ((name + ".").starts_with(refused + ".")) return BadInput(origin, ": ", reason);
  }
  if (const Key* map = FindMapOf(name)) {
    if (!words) return Mismatch(*map, words, origin);
    return Set(map->name, WithEntry(map->get(), name.substr(map->name.size() + 1), words->at(0)),
               origin);
  }
  const Key* key = Find(name);
  if (key == nullptr && IsSection(name)) {
    return BadInput(origin, ": ", name, " is a section; set a key in it, such as ",
                    NearestName(name + "."));
  }
  if (const Growth* growth = FindGrowth(name);
      growth != nullptr && !growth->help.empty() &&
      !IsSection(name.substr(0, name.find('.', growth->prefix.size())))) {
    return BadInput(origin, ": cannot set ", Quoted(name), "; write ", growth->prefix,
                    "NAME.KEY, where NAME has only letters, digits and _, and is text to YAML");
  }
  if (key == nullptr) {
    return BadInput(origin, ": unknown key ", Quoted(name), "; did you mean ", NearestName(name),
                    "?");
  }
  if (!words || !key->set(*words)) return Mismatch(*key, words, origin);
  key->origin = origin;
  return absl::OkStatus();
}

absl::Status ConfigSchema::Validate() const {
  // A field that was set in code has not been through its key's range yet.
  for (const Key& key : keys_) {
    if (const Words words = key.get(); !key.set(words)) return Mismatch(key, words, key.origin);
  }
  for (const Condition& condition : conditions_) {
    if (condition.holds()) continue;
    const Key* key = Find(condition.key);
    if (key == nullptr) return BadInput(condition.key, " ", condition.complaint);
    std::string origin = key->origin;
    for (const std::string& name : condition.others) {
      if (const Key* other = Find(name); other != nullptr && origin.empty()) origin = other->origin;
    }
    return BadInput(origin, origin.empty() ? "" : ": ", key->name, " is ",
                    Quoted(absl::StrJoin(key->get(), ", ")), ", but ", condition.complaint);
  }
  return absl::OkStatus();
}

absl::Status ConfigSchema::Mismatch(const Key& key, const std::optional<Words>& words,
                                    const std::string& origin) {
  return BadInput(origin, origin.empty() ? "" : ": ", key.name, " must be ", key.accepts,
                  words ? ", got " + Quoted(absl::StrJoin(*words, ", ")) : "");
}

std::vector<std::string> internal::ConfigKey::PlainWords() const {
  if (arity == Arity::kMap) return YamlWords();
  Words words = get();
  if (arity == Arity::kOne || (arity == Arity::kOneOrList && words.size() == 1)) return words;
  for (std::string& word : words) {
    if (word.find_first_of("\"'") == 0 || SplitList("[" + word + "]") != Words{word})
      word = internal::YamlText(word);
  }
  return words;
}

std::string internal::ConfigKey::InOneLine(const Words& words) const {
  if (arity == Arity::kMap) {
    Words entries;
    for (size_t i = 0; i < words.size(); i += 2) entries.push_back(words[i] + ": " + words[i + 1]);
    return "{" + absl::StrJoin(entries, ", ") + "}";
  }
  const bool is_list = arity == Arity::kList || words.size() != 1;
  return Setting{.values = words, .is_list = is_list}.AsOneValue();
}

std::map<std::string, std::string> ConfigSchema::Values() const {
  std::map<std::string, std::string> values;
  for (const Key& key : keys_) values[key.name] = key.InOneLine(key.PlainWords());
  return values;
}

bool ConfigSchema::KeyAffects(std::string_view name, std::span<const Affects> kinds) const {
  const Key* key = Find(name);
  return key != nullptr && std::ranges::count(kinds, key->affects) > 0;
}

std::string ConfigSchema::ToMarkdown() const {
  std::string table = "| key | accepts | default | meaning |\n| --- | --- | --- | --- |\n";
  for (const OpenSection& open : open_sections_)
    table += internal::Text("| `", open.name, "` | a section | | ", open.help, " |\n");
  for (const Key& key : keys_) {
    table += internal::Text("| `", key.name, "` | ", key.accepts, " | `",
                            key.InOneLine(key.YamlWords()), "` | ", key.help, " |\n");
  }
  for (const auto& [prefix, help, grow] : growths_) {
    if (!help.empty())
      table += internal::Text("| `", prefix, "NAME` | a section | | ", help, " |\n");
  }
  return table;
}

const ConfigSchema::Key* ConfigSchema::Find(std::string_view name) const {
  const auto key = std::ranges::find(keys_, name, &Key::name);
  return key != keys_.end() ? &*key : nullptr;
}

const ConfigSchema::Key* ConfigSchema::FindMapOf(const std::string& name) const {
  const auto map = std::ranges::find_if(keys_, [&](const Key& key) {
    return key.arity == Arity::kMap && name.starts_with(key.name + ".");
  });
  return map != keys_.end() ? &*map : nullptr;
}

const ConfigSchema::OpenSection* ConfigSchema::FindOpenSection(const std::string& name) const {
  const auto open = std::ranges::find_if(open_sections_, [&](const OpenSection& section) {
    return (name + ".").starts_with(section.name + ".");
  });
  return open != open_sections_.end() ? &*open : nullptr;
}

const ConfigSchema::Growth* ConfigSchema::FindGrowth(const std::string& name) const {
  const auto growth = std::ranges::find_if(growths_, [&](const Growth& one) {
    return (name + ".").starts_with(one.prefix) && (keeps_unknown_parts_ || !one.help.empty());
  });
  return growth != growths_.end() && Find(name) == nullptr ? &*growth : nullptr;
}

void ConfigSchema::Grow(const std::string& name, bool is_list) {
  constexpr size_t kMostKeys = 2000;
  const Growth* growth = FindGrowth(name);
  if (growth == nullptr || name.size() <= growth->prefix.size() || keys_.size() > kMostKeys) return;
  const std::string rest = name.substr(growth->prefix.size());
  const size_t dot = rest.find('.');
  if (dot == std::string::npos || rest.ends_with('.') || IsSection(name)) return;
  // A name that the user chooses is written to YAML as it is.
  if (!growth->help.empty() && !IsPlainName(rest.substr(0, dot))) return;
  std::function(growth->grow)(rest, is_list);  // a copy, since it may add to the list
}

bool ConfigSchema::IsSection(const std::string& name) const {
  return std::ranges::any_of(keys_,
                             [&](const Key& key) { return key.name.starts_with(name + "."); });
}

// Among keys and sections. Being in the wrong section counts as one more slip.
std::string ConfigSchema::NearestName(std::string_view name) const {
  constexpr size_t kLongestCompared = 100;
  name = name.substr(0, kLongestCompared);
  std::tuple<size_t, size_t, std::string_view> nearest = {std::string::npos, 0, ""};
  for (const Key& key : keys_) {
    if (name.ends_with('.') && key.name.starts_with(name)) return key.name;
    for (size_t end = key.name.size(); end != std::string::npos;
         end = key.name.rfind('.', end - 1)) {
      const std::string_view candidate(key.name.data(), end);
      const size_t whole = EditDistance(name, candidate);
      const size_t moved = EditDistance(LastPart(name), LastPart(candidate)) + 1;
      nearest = std::min(nearest, {std::min(whole, moved), whole, candidate});
    }
  }
  for (const OpenSection& open : open_sections_) {
    const size_t whole =
        EditDistance(name.substr(0, name.find('.', open.name.rfind('.') + 1)), open.name);
    nearest = std::min(nearest, {whole, whole, open.name});
  }
  return std::string(std::get<std::string_view>(nearest));
}

}  // namespace reel
