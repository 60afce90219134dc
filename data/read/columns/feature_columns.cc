#include "reel/data/read/columns/feature_columns.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <unicode/normalizer2.h>

#include "reel/core/internal/status.h"
#include "reel/data/read/text/json_line.h"
#include "reel/data/read/time/date.h"
#include "reel/data/read/time/time_column.h"
#include "reel/data/vocabulary.h"

namespace reel::internal {
namespace {

constexpr const char* kCodeName =
    "?(*_)@(id|code|key|type|kind|category|class|group|zip|zipcode|postcode|sku|ean|upc|isbn)";
constexpr const char* kTagsName =
    "?(*_)@(tag?(s)|genre?(s)|categories|keywords|labels|topics|actors|cast|authors|ids)";
constexpr const char* kTextName =
    "?(*_)@(title|description|text|summary|abstract|overview|body|headline)";
constexpr const char* kAmountName =
    "?(*_)@(price|cost|year|count|rating|weight|size|duration|date|day|at|listed|added)";

// A cell as CSV would have it.
std::string AsText(std::string_view cell) {
  std::string text = AsWritten(cell);
  std::erase(text, '\0');
  return text;
}

bool IsAmount(std::string_view cell) { return ParseAmount(cell).has_value(); }

bool IsWhole(std::string_view cell) {
  const std::optional<double> number = ParseAmount(cell);
  return number && *number == std::floor(*number);
}

size_t DigitsAfter(std::string_view text, size_t mark) {
  return std::min(text.find_first_not_of("0123456789", mark + 1), text.size()) - mark - 1;
}

// As in "12,5" and "1.299,00", and unlike "1,299".
bool ShowsDecimalComma(std::string_view cell) {
  const size_t comma = cell.rfind(',');
  if (comma == std::string_view::npos || cell.find('.', comma) != std::string_view::npos)
    return false;
  return IsAmount(cell) && DigitsAfter(cell, comma) != 3;
}

// Where semicolons part the fields, any column can show that.
bool HasDecimalCommas(const Sample& sample, size_t place) {
  const auto shows = [&](const Evidence& column) {
    return (column.index == place || sample.form.delimiter == ";") &&
           std::ranges::any_of(column.values, ShowsDecimalComma);
  };
  const auto may_group = [](const std::string& cell) {
    const size_t point = cell.rfind('.');
    return point == std::string::npos || DigitsAfter(cell, point) == 3;
  };
  return !sample.Where(shows).empty() && std::ranges::all_of(sample[place].values, may_group);
}

std::string Composed(std::string_view text) {
  std::string composed;
  icu::StringByteSink<std::string> sink(&composed);
  UErrorCode error = U_ZERO_ERROR;
  icu::Normalizer2::getNFCInstance(error)->normalizeUTF8(0, text, sink, nullptr, error);
  return composed;
}

// Lists of whole numbers are tags.
bool HasVectors(const Evidence& column) {
  std::map<size_t, size_t> lengths;
  bool fractions = false;
  for (const std::string& cell : column.values) {
    const std::vector<float> elements = ParseVector(cell).value_or(std::vector<float>());
    ++lengths[elements.size()];
    fractions |= std::ranges::any_of(elements, [](float x) { return x != std::floor(x); });
  }
  const auto [length, cells] =
      *std::ranges::max_element(lengths, {}, [](const auto& entry) { return entry.second; });
  return fractions && length > 1 && 10 * cells >= 9 * column.values.size();
}

// Commas make lists only if their pieces recur more than whole cells do, and prose's do not.
bool HasLists(const Evidence& column) {
  size_t marked = 0;
  size_t pieces = 0;
  std::set<std::string> distinct;
  for (const std::string& cell : column.values) {
    marked += cell.find('|') != std::string::npos || cell.find(" > ") != std::string::npos ||
                      (cell.starts_with('[') && cell.ends_with(']'))
                  ? 1
                  : 0;
    for (const auto piece : absl::StrSplit(cell, absl::ByAnyChar(",;"))) {
      distinct.emplace(absl::StripAsciiWhitespace(piece));
      ++pieces;
    }
  }
  const size_t cells = column.values.size();
  return 10 * marked >= cells || (10 * pieces >= 11 * cells && distinct.size() <= column.distinct);
}

std::optional<FeatureKind> KindOfNumbers(const Evidence& column) {
  constexpr size_t kFewValues = 24;
  constexpr size_t kManyRows = 50;
  if (column.Is(kCodeName)) return FeatureKind::kCategory;
  if (column.Is(kAmountName) || !column.Holds(IsWhole) || column.Holds(LooksLikeTime))
    return FeatureKind::kNumber;
  const size_t rows = column.values.size();
  if (rows >= kManyRows && 100 * column.distinct >= 99 * rows) return std::nullopt;
  const bool are_codes =
      column.distinct <= std::min(kFewValues, rows / 2) &&
      column.Holds([](std::string_view cell) { return PlainSpelling(cell).size() <= 2; });
  return are_codes ? FeatureKind::kCategory : FeatureKind::kNumber;
}

}  // namespace

std::optional<FeatureKind> GuessKind(const Evidence& column) {
  Fields cells;
  for (const std::string& cell : column.values) {
    if (!IsEmptyCell(cell)) cells.push_back(AsText(cell));
  }
  // Its later cells could be anything, and all of that has words.
  if (cells.empty()) return FeatureKind::kText;
  const Evidence filled = {std::move(cells), column.name};
  const bool has_numbers = filled.Holds(IsAmount);
  if (!has_numbers && HasVectors(filled)) return FeatureKind::kVector;
  if (filled.Is(kTagsName)) return FeatureKind::kTags;
  if (filled.Holds(IsDate)) return FeatureKind::kNumber;
  if (has_numbers) return KindOfNumbers(filled);
  if (filled.Is(kTextName)) return FeatureKind::kText;
  if (HasLists(filled)) return FeatureKind::kTags;
  const auto phrases = std::ranges::count_if(filled.values, [](const std::string& cell) {
    return std::ranges::any_of(cell, [](char c) { return c == ' ' || !absl::ascii_isascii(c); });
  });
  const bool is_prose =
      2 * filled.distinct > filled.values.size() && 2 * phrases > std::ssize(filled.values);
  return is_prose ? FeatureKind::kText : FeatureKind::kCategory;
}

FeatureReader::FeatureReader(FeatureColumn column, const Sample& sample, size_t place)
    : column_(std::move(column)),
      place_(place),
      has_decimal_commas_(column_.kind() == FeatureKind::kNumber &&
                          HasDecimalCommas(sample, place)) {
  if (column_.kind() != FeatureKind::kNumber) return;
  for (const std::string& cell : sample[place].values) {
    const DateReadings date = ParseDate(cell);
    day_first_ |= date.day_first && !date.month_first;
    month_first_ |= date.month_first && !date.day_first;
  }
}

absl::Status FeatureReader::Read(std::string_view cell, std::vector<Term>& terms) const {
  if (!std::ranges::all_of(cell, [](signed char c) { return c > 0; }) && column_.has_words())
    return column_.Parse(Composed(AsText(cell)), terms);
  if (cell.starts_with('\0')) return column_.Parse(AsText(cell), terms);
  if (column_.kind() != FeatureKind::kNumber) return column_.Parse(cell, terms);
  std::string number(cell);
  if (has_decimal_commas_) {
    std::erase(number, '.');
    std::ranges::replace(number, ',', '.');
  }
  if (IsAmount(number)) return column_.Parse(number, terms);
  const DateReadings readings = ParseDate(cell);
  std::optional<Timestamp> date = readings.day_first;
  if (!date || (month_first_ && readings.month_first)) date = readings.month_first;
  if (!date) return column_.Parse(cell, terms);
  if (day_first_ == month_first_ &&
      readings.month_first.value_or(*date) != readings.day_first.value_or(*date))
    return BadInput(Quoted(column_.name()), " is ", Quoted(cell),
                    ", which could be read in two ways; write it as in 2024-01-31");
  terms.push_back(column_.OfNumber(static_cast<float>(date->seconds)));
  return absl::OkStatus();
}

}  // namespace reel::internal
