#include "reel/data/terms.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include "reel/core/internal/status.h"
#include "reel/core/random.h"
#include "reel/data/vocabulary.h"
#include "reel/data/words.h"

namespace reel {
namespace {

constexpr std::array<std::string_view, 5> kKindNames = {"category", "tags", "text", "number",
                                                        "vector"};
constexpr uint32_t kSignBit = uint32_t{1} << 31;
// Of each of the two floats in a term.
constexpr int kElementBits = 20;
constexpr int kLostBits = 32 - kElementBits;
// Its square, and sums of those, still fit a float.
constexpr double kLargestElement = 1e15;

// Stored models depend on it.
uint64_t HashOfText(std::string_view text, uint64_t hash) {
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;  // FNV-1a
  return MixBits(hash);
}

std::string_view Stripped(std::string_view text, std::string_view ends = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(ends), text.size()));
  return text.substr(0, text.find_last_not_of(ends) + 1);
}

// Calls `visit` for each piece between any of `separators` that is not empty.
template <typename Visit>
void ForEachPiece(std::string_view text, std::string_view separators, const Visit& visit) {
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(separators), text.size());
    if (end > 0) visit(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

std::optional<double> ParsePlainNumber(std::string_view text) {
  double number = 0;
  if (!absl::SimpleAtod({text.data(), text.size()}, &number)) return std::nullopt;
  return std::abs(number) < 1e38 ? std::optional(number) : std::nullopt;
}

// Whether the last comma of a number that has one is its decimal mark.
bool HasDecimalComma(const std::string& number) {
  const size_t comma = number.rfind(',');
  if (const size_t point = number.rfind('.'); point != std::string::npos) return point < comma;
  return number.size() - comma != 4 || number.find_first_of("123456789") > comma;
}

}  // namespace

std::string_view Name(FeatureKind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

void DeclareFeatures(Keys section, FeatureKinds& kinds, std::string_view help) {
  section.ChooseEach("features", kinds, {kKindNames.begin(), kKindNames.end()}, help);
}

std::string Describe(const FeatureKinds& kinds) {
  std::string text;
  for (const auto& [name, kind] : kinds) {
    const bool counted = kind != FeatureKind::kTags && kind != FeatureKind::kText;
    text += internal::Text(text.empty() ? "" : ", ", internal::Quoted(name), " as ",
                           counted ? "a " : "", Name(kind));
  }
  return text;
}

FeatureColumn::FeatureColumn(std::string name, FeatureKind kind)
    : name_(std::move(name)),
      kind_(kind),
      blank_(HashOfText(name_, MixBits(static_cast<uint64_t>(kind) + 1)) * kValues) {}

absl::Status FeatureColumn::Parse(std::string_view cell, std::vector<Term>& terms) const {
  if (IsEmptyCell(cell)) return absl::OkStatus();
  const auto refuse = [&] {
    return internal::BadInput(internal::Quoted(name_), " is ", internal::Quoted(cell),
                              ", which is not a ", Name(kind_));
  };
  const auto append = [&, first = terms.size()](std::string_view word) {
    AppendWord(word, first, terms);
  };
  switch (kind_) {
    case FeatureKind::kCategory:
      append(internal::LowerCase(Stripped(cell)));
      break;
    case FeatureKind::kTags:
      // Every separator counts in every cell, so that a tag is cut up alike wherever it stands.
      ForEachPiece(internal::LowerCase(cell), "|;,>[]{}\n",
                   [&](std::string_view tag) { append(Stripped(tag, " \t\r'\"")); });
      break;
    case FeatureKind::kText:
      ForEachPiece(internal::WordsOf(cell), " ", append);
      break;
    case FeatureKind::kNumber: {
      const std::optional<double> number = ParseAmount(cell);
      if (!number) return refuse();
      terms.push_back(OfNumber(static_cast<float>(*number)));
      break;
    }
    case FeatureKind::kVector: {
      const std::optional<std::vector<float>> elements = ParseVector(cell);
      return elements ? AppendVector(*elements, terms) : refuse();
    }
  }
  return absl::OkStatus();
}

void FeatureColumn::AppendWord(std::string_view word, size_t first,
                               std::vector<Term>& terms) const {
  if (word.empty() || terms.size() - first >= kMostWords) return;
  const Term term = blank_ + 1 + HashOfText(PlainSpelling(word), blank_) % (kValues - 1);
  if (std::find(terms.begin() + first, terms.end(), term) == terms.end()) terms.push_back(term);
}

absl::Status FeatureColumn::AppendVector(std::span<const float> elements,
                                         std::vector<Term>& terms) const {
  if (elements.size() > kLongestVector) {
    return internal::BadInput(internal::Quoted(name_), " has a vector of ", elements.size(),
                              " numbers, and the limit is ", kLongestVector);
  }
  if (!std::ranges::all_of(elements, [](float x) { return std::abs(x) < kLargestElement; }))
    return internal::BadInput(internal::Quoted(name_),
                              " has a number that is NaN, infinite or vast");
  const auto rounded = [&](size_t i) -> Term {
    const auto bits = std::bit_cast<uint32_t>(i < elements.size() ? elements[i] : 0.0F);
    return (bits + (1 << (kLostBits - 1))) >> kLostBits;
  };
  for (size_t i = 0; i < elements.size(); i += 2)
    terms.push_back(blank_ | rounded(i) << kElementBits | rounded(i + 1));
  return absl::OkStatus();
}

std::span<const Term> FeatureColumn::In(std::span<const Term> row) const {
  const auto is_own = [this](Term term) { return term - blank_ < kValues; };
  const auto first = std::ranges::find_if(row, is_own);
  return {first, std::find_if_not(first, row.end(), is_own)};
}

std::span<const Term> FeatureColumn::Among(std::span<const Term> sorted) const {
  return {std::ranges::upper_bound(sorted, blank_),
          std::ranges::upper_bound(sorted, blank_ + (kValues - 1))};
}

Term FeatureColumn::OfNumber(float number) const {
  const auto bits = std::bit_cast<uint32_t>(number + 0.0F);  // which has one zero
  return blank_ | ((bits & kSignBit) != 0 ? ~bits : bits | kSignBit);
}

float FeatureColumn::NumberIn(Term term) {
  const auto bits = static_cast<uint32_t>(term);
  return std::bit_cast<float>((bits & kSignBit) != 0 ? bits & ~kSignBit : ~bits);
}

std::pair<float, float> FeatureColumn::ElementsIn(Term term) {
  const auto element = [](Term bits) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits) << kLostBits);
  };
  return {element(term >> kElementBits), element(term)};
}

std::vector<FeatureColumn> ColumnsOf(const FeatureKinds& kinds) {
  std::vector<FeatureColumn> columns;
  for (const auto& [name, kind] : kinds) columns.emplace_back(name, kind);
  return columns;
}

absl::StatusOr<std::vector<Term>> TermsOf(std::span<const FeatureColumn> columns,
                                          const Cells& cells) {
  std::vector<Term> terms;
  bool matches = columns.empty() || cells.empty();
  for (const FeatureColumn& column : columns) {
    const auto cell = cells.find(column.name());
    if (cell == cells.end()) continue;
    REEL_RETURN_IF_ERROR(column.Parse(cell->second, terms));
    matches = true;
  }
  if (matches) return terms;
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &FeatureColumn::name);
  return internal::BadInput("there is no feature ", internal::Quoted(cells.begin()->first),
                            ", only ", internal::Listed(names));
}

std::optional<double> ParseAmount(std::string_view cell) {
  constexpr size_t kLongest = 64;
  if (const std::optional<double> plain = ParsePlainNumber(cell); plain || cell.size() > kLongest)
    return plain;
  std::string number = absl::StrReplaceAll(std::string(cell), {{"$", ""},
                                                               {"€", ""},
                                                               {"£", ""},
                                                               {"¥", ""},
                                                               {"₹", ""},
                                                               {"%", ""},
                                                               {"\u00a0", " "},
                                                               {"\u202f", " "},
                                                               {"'", " "},
                                                               {"\u2212", "-"}});
  absl::StripAsciiWhitespace(&number);
  if (number.starts_with('(') && number.ends_with(')'))
    number = "-" + number.substr(1, number.size() - 2);
  const bool swaps = number.find(',') != std::string::npos && HasDecimalComma(number);
  std::ranges::replace(number, swaps ? '.' : ',', ' ');
  std::ranges::replace(number, ',', '.');
  // What is left of the marks between thousands.
  for (size_t mark = 0; (mark = number.find(' ')) != std::string::npos; number.erase(mark, 1)) {
    if (std::min(number.find_first_not_of("0123456789", mark + 1), number.size()) != mark + 4)
      return std::nullopt;
  }
  return ParsePlainNumber(number);
}

std::optional<std::vector<float>> ParseVector(std::string_view cell) {
  std::vector<float> elements;
  bool all_numbers = true;
  ForEachPiece(cell, " \t\r\n,;|[](){}", [&](std::string_view piece) {
    const std::optional<double> number = ParsePlainNumber(piece);
    all_numbers = all_numbers && number;
    elements.push_back(static_cast<float>(number.value_or(0)));
  });
  return all_numbers ? std::optional(elements) : std::nullopt;
}

bool IsEmptyCell(std::string_view cell) {
  constexpr std::array<std::string_view, 12> kEmpty = {"",     "-",   "?",   "na",   "n/a",  "#n/a",
                                                       "<na>", "nan", "nat", "null", "none", "\\n"};
  cell = Stripped(cell);
  return cell.size() <= 4 &&
         std::ranges::count(kEmpty, absl::AsciiStrToLower(std::string(cell))) > 0;
}

}  // namespace reel
