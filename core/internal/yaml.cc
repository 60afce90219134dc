#include "reel/core/internal/yaml.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <sstream>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "reel/core/internal/plain_text.h"
#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

using Kind = YamlNode::Kind;

constexpr size_t kMostMarks = size_t{1} << 20;
constexpr size_t kMostAliasedBytes = size_t{4} << 20;
// What a node counts for beside its text.
constexpr size_t kBytesOfNode = 8;
constexpr size_t kMostYamlNesting = 16;
constexpr int kMostDocuments = 16;
constexpr const char* kBinaryTag = "tag:yaml.org,2002:binary";
constexpr const char* kMergeKey = "<<";

// Valid YAML that a config may not hold.
struct Refusal : YAML::Exception {
  using YAML::Exception::Exception;
};

int LineOf(const YAML::Mark& mark) { return std::max(mark.line, 0) + 1; }

// yaml-cpp's own tree knows no merge keys, and sets no bound to what aliases stand for.
class TreeBuilder final : public YAML::EventHandler {
 public:
  const YamlNode::Pointer& root() const { return root_; }

  // yaml-cpp finds empty documents without end in a text that has a stray comma at the top level.
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (++documents_ > kMostDocuments)
      throw YAML::Exception(mark, "expected lines of `key: value`");
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Open(Kind::kNull, mark, anchor);
    Close();
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Open(Kind::kScalar, mark, anchor);
    Unfinished& scalar = open_.back();
    scalar.node.text = text;
    scalar.bytes += text.size();
    if (tag == kBinaryTag && !absl::Base64Unescape(text, &scalar.node.text))
      throw YAML::Exception(mark, "!!binary takes Base64");
    Close();
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found != anchors_.end()) aliased_bytes_ += found->second.bytes;
    if (found == anchors_.end() || aliased_bytes_ > kMostAliasedBytes) {
      throw Refusal(mark, Text("this alias is too large, or holds itself; together, aliases may "
                               "stand for ",
                               kMostAliasedBytes, " bytes"));
    }
    Attach(found->second, mark);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open(Kind::kList, mark, anchor);
  }
  void OnSequenceEnd() override { Close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Open(Kind::kMap, mark, anchor);
  }
  void OnMapEnd() override {
    Merge(open_.back());
    Close();
  }

 private:
  // `bytes` is its size with every alias written out.
  struct Finished {
    YamlNode::Pointer node;
    size_t bytes = 0;
  };

  struct Unfinished {
    YamlNode node;
    YAML::Mark mark;
    YAML::anchor_t anchor = YAML::NullAnchor;
    size_t bytes = kBytesOfNode;
  };

  void Open(Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (open_.size() >= kMostYamlNesting && (kind == Kind::kList || kind == Kind::kMap))
      throw Refusal(mark, Text("nested deeper than the limit of ", kMostYamlNesting));
    open_.push_back({{.kind = kind, .line = LineOf(mark)}, mark, anchor});
  }

  void Close() {
    Unfinished last = std::move(open_.back());
    open_.pop_back();
    const Finished finished = {std::make_shared<YamlNode>(std::move(last.node)), last.bytes};
    if (last.anchor != YAML::NullAnchor) anchors_[last.anchor] = finished;
    Attach(finished, last.mark);
  }

  void Attach(const Finished& child, const YAML::Mark& mark) {
    if (open_.empty()) {
      if (child.node->kind == Kind::kNull) return;
      if (root_->kind != Kind::kNull)
        throw Refusal(mark, "a config is one YAML document, not several");
      root_ = child.node;
      return;
    }
    open_.back().bytes += child.bytes;
    YamlNode& parent = open_.back().node;
    if (parent.kind == Kind::kList) {
      parent.elements.push_back(child.node);
    } else if (parent.entries.empty() || parent.entries.back().value != nullptr) {
      parent.entries.push_back({.key = child.node->text, .line = LineOf(mark)});
    } else {
      parent.entries.back().value = child.node;
    }
  }

  // A map's own keys win over merged ones, and of those the earlier win.
  static void Merge(Unfinished& map) {
    std::vector<YamlNode::Entry>& entries = map.node.entries;
    if (std::ranges::count(entries, kMergeKey, &YamlNode::Entry::key) == 0) return;
    std::set<std::string> keys;
    for (const YamlNode::Entry& entry : entries) keys.insert(entry.key);
    for (const YamlNode::Entry& entry : std::exchange(entries, {})) {
      if (entry.key != kMergeKey) {
        entries.push_back(entry);
        continue;
      }
      const bool several = entry.value->kind == Kind::kList;
      for (const auto& source : several ? entry.value->elements : std::vector{entry.value}) {
        if (source->kind != Kind::kMap)
          throw Refusal(map.mark, "<< takes lines of `key: value`, or a list of such");
        std::ranges::copy_if(
            source->entries, std::back_inserter(entries),
            [&](const YamlNode::Entry& merged) { return keys.insert(merged.key).second; });
      }
    }
  }

  YamlNode::Pointer root_ = std::make_shared<YamlNode>();
  // The nodes around the parser's place, outermost first.
  std::vector<Unfinished> open_;
  std::map<YAML::anchor_t, Finished> anchors_;
  size_t aliased_bytes_ = 0;
  int documents_ = 0;
};

bool NeedsNoQuotes(const std::string& text) {
  constexpr std::array kKeywords = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  const auto is_harmless = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("/._-=").find(c) != std::string_view::npos;
  };
  return !text.empty() && (absl::ascii_isalpha(text[0]) || text[0] == '/') &&
         std::ranges::all_of(text, is_harmless) &&
         std::ranges::count(kKeywords, absl::AsciiStrToLower(text)) == 0;
}

}  // namespace

absl::Status CheckYamlSize(std::string_view yaml) {
  if (yaml.size() > kMostYamlBytes)
    return BadInput("larger than the limit of ", kMostYamlBytes, " bytes");
  // yaml-cpp may hold all tokens before it reports the first, so they are bounded beforehand.
  size_t marks = 0;
  for (char before = ' '; const char c : yaml) {
    const bool is_punctuation = std::string_view(",[]{}\"'").find(c) != std::string_view::npos;
    const bool ends_word = absl::ascii_isspace(c) && !absl::ascii_isspace(before);
    marks += is_punctuation || ends_word ? 1 : 0;
    before = c;
  }
  if (marks <= kMostMarks) return absl::OkStatus();
  return BadInput("larger than the limit of ", kMostMarks, " words and punctuation marks");
}

absl::StatusOr<YamlNode::Pointer> ParseYaml(const std::string& yaml, std::string_view source) {
  REEL_RETURN_IF_ERROR(At(source, CheckYamlSize(yaml)));
  // yaml-cpp does not end a line at a lone CR, and would take such a file for one long comment.
  const bool only_cr = yaml.find('\n') == std::string::npos;
  std::istringstream text(only_cr ? absl::StrReplaceAll(yaml, {{"\r", "\n"}}) : yaml);
  try {
    YAML::Parser parser(text);
    TreeBuilder builder;
    while (parser.HandleNextDocument(builder)) {
    }
    return builder.root();
  } catch (const Refusal& error) {
    return BadInput(source, ":", LineOf(error.mark), ": ", error.msg);
  } catch (const YAML::Exception& error) {
    const bool has_tabs = yaml.find("\n\t") != std::string::npos;
    return BadInput(source, ":", LineOf(error.mark), ": not valid YAML: ", Quoted(error.msg),
                    has_tabs ? "; indent with spaces, not tabs" : "");
  }
}

std::optional<std::vector<std::string>> NamesAndValuesOf(const YamlNode& map) {
  if (map.kind != YamlNode::Kind::kMap && map.kind != YamlNode::Kind::kNull) return std::nullopt;
  std::vector<std::string> words;
  for (const auto& [name, line, value] : map.entries) {
    if (value->kind != YamlNode::Kind::kScalar) return std::nullopt;
    words.insert(words.end(), {name, value->text});
  }
  return words;
}

std::string YamlText(const std::string& text) {
  if (NeedsNoQuotes(text)) return text;
  try {
    // A string of JSON is one of YAML, but for a few characters that YAML would fold or refuse.
    return absl::StrReplaceAll(Printable(nlohmann::json(text).dump()), {{"\u2028", "\\u2028"},
                                                                        {"\u2029", "\\u2029"},
                                                                        {"\ufeff", "\\ufeff"},
                                                                        {"\ufffe", "\\ufffe"},
                                                                        {"\uffff", "\\uffff"}});
  } catch (const nlohmann::json::type_error&) {
    // It is not UTF-8, as a path need not be.
    return "!!binary \"" + absl::Base64Escape(text) + '"';
  }
}

std::string YamlNumber(std::string word) {
  const size_t exponent = word.find_first_not_of("-0123456789");
  if (exponent > 0 && exponent < word.size() && word[exponent] == 'e') word.insert(exponent, ".0");
  return word;
}

}  // namespace reel::internal
