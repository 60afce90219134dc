// A row that names the wanted columns settles everything: its delimiter is the file's, and what
// lies above it is a title. Failing that, the delimiter is the one that gives most rows one width,
// and the first row is a header if it is unlike the rest.
#include "reel/data/internal/detect_table.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "reel/data/internal/json_line.h"
#include "reel/data/internal/time_column.h"
#include "reel/data/internal/timestamp.h"

namespace reel::internal {
namespace {

constexpr std::array kDelimiters = {"\t", "::", ",", ";", "|", " "};
constexpr size_t kSampleRows = 100;
constexpr size_t kMostTitleRows = 50;

bool IsNumberOrDate(std::string_view text) { return ParseBillionths(text) || IsDate(text); }

// The first rows of a file, as one delimiter splits them.
struct Sample {
  Sample(LineReader& lines, const std::string& separator)
      : delimiter(separator), rows(Table(lines, {.delimiter = separator}).Peek(kSampleRows)) {
    std::map<size_t, size_t> counts;
    for (const Row& row : rows) counts[row.fields.size()] += row.flaw.empty() ? 1 : 0;
    for (const auto& [fields, count] : counts) {
      if (fields > 1 && count >= regular_rows)
        std::tie(width, regular_rows) = std::pair(fields, count);
    }
  }

  bool is_regular() const { return regular_rows > 0 && 2 * regular_rows >= rows.size(); }

  size_t CountColumns(bool (*test)(std::string_view)) const {
    size_t count = 0;
    for (size_t column = 0; column < width; ++column)
      count += NearlyAll(ValuesIn(rows, column), test) ? 1 : 0;
    return count;
  }

  bool HasRepeatedFirstField() const {
    const Fields firsts = ValuesIn(rows, 0);
    return std::set(firsts.begin(), firsts.end()).size() < firsts.size();
  }

  std::string delimiter;
  std::vector<Row> rows;
  // The commonest number of fields above one, and how many rows have it.
  size_t width = 1;
  size_t regular_rows = 0;
};

bool Names(const Fields& row, const WantedColumn& column) {
  const std::string wanted = IsColumnNumber(column.wanted) ? "" : column.wanted;
  return std::ranges::any_of(
      column.roles, [&](const Role& role) { return !ColumnsFor(row, role, wanted).empty(); });
}

bool NamesAny(const Fields& row, const TableHints& hints) {
  return std::ranges::any_of(hints.columns,
                             [&](const WantedColumn& column) { return Names(row, column); });
}

// Such a row above a header is no title.
bool IsEventUnder(const Fields& header, const Fields& row) {
  return row.size() == header.size() && std::ranges::count(row, "") == 0 &&
         std::ranges::any_of(ColumnsFor(header, kTimeRole),
                             [&](size_t column) { return LooksLikeTime(row[column]); });
}

std::optional<size_t> FindNamingRow(const Sample& sample, const TableHints& hints) {
  for (size_t index = 0; index < std::min(sample.rows.size(), kMostTitleRows); ++index) {
    const Fields& row = sample.rows[index].fields;
    const auto found = [&](const WantedColumn& column) {
      return !column.required || Names(row, column);
    };
    // Values in a row of data can happen to be usual names.
    if (row.size() < 2 || std::ranges::any_of(row, LooksLikeTime) ||
        !std::ranges::all_of(hints.columns, found))
      continue;
    const auto is_event = [&](const Row& above) { return IsEventUnder(row, above.fields); };
    return std::ranges::any_of(std::span(sample.rows).first(index), is_event)
               ? std::nullopt
               : std::optional(index);
  }
  return std::nullopt;
}

// Whether lines of words are a table rather than `user item item ...`, or so regular that they
// could be.
bool WordsMakeTable(const Sample& words, const TableHints& hints) {
  constexpr size_t kMostUsualColumns = 5;
  if (NamesAny(words.rows.front().fields, hints)) return true;
  if (words.width < 3 || !words.is_regular()) return false;
  if (words.CountColumns(LooksLikeTime) == 1) return true;
  return words.rows.size() > 1 && words.regular_rows == words.rows.size() &&
         (words.width <= kMostUsualColumns || words.HasRepeatedFirstField());
}

// Sequences may have tabs too: between all their words, or after the user alone.
bool TabsMakeTable(const Sample& tabs) {
  if (tabs.HasRepeatedFirstField() || tabs.CountColumns(LooksLikeTime) == 1) return true;
  const auto has_space = [](std::string_view text) {
    return text.find(' ') != std::string_view::npos;
  };
  return tabs.regular_rows == tabs.rows.size() &&
         (tabs.width > 2 || std::ranges::none_of(ValuesIn(tabs.rows, 1), has_space));
}

// Null for sequences.
const Sample* ChooseByRegularity(const std::vector<Sample>& samples, const TableHints& hints) {
  const bool must_be_table = hints.format == LogFormat::kTable || !hints.for_log ||
                             samples.size() == 1 || hints.header == Toggle::kOn ||
                             std::ranges::any_of(hints.columns, [](const WantedColumn& column) {
                               return !column.wanted.empty() && column.wanted != "none";
                             });
  const auto merit = [](const Sample& sample) {
    return std::tuple(sample.is_regular() && sample.delimiter != " ", sample.regular_rows,
                      sample.width);
  };
  const Sample& best = *std::ranges::max_element(samples, {}, merit);
  if (must_be_table) return &best;
  if (std::get<bool>(merit(best)))
    return best.delimiter != "\t" || TabsMakeTable(best) ? &best : nullptr;
  return WordsMakeTable(samples.back(), hints) ? &samples.back() : nullptr;
}

std::string WithoutDigits(std::string text) {
  std::erase_if(text, absl::ascii_isdigit);
  return text;
}

// Empty if there is no telling.
std::optional<bool> IsHeader(const Fields& first, const std::vector<Row>& rest,
                             const TableHints& hints) {
  if (hints.header != Toggle::kAuto) return hints.header == Toggle::kOn;
  bool like_rest = false;
  bool unlike_rest = false;
  for (size_t column = 0; column < first.size(); ++column) {
    const std::string& value = first[column];
    const Fields below = ValuesIn(rest, column);
    // What pandas writes for columns without names.
    const bool is_own_index =
        value == std::to_string(column) || value == std::to_string(column - 1);
    if (is_own_index && NearlyAll(below, LooksLikeTime)) return true;
    if (value.empty()) continue;
    unlike_rest = unlike_rest || NearlyAll(below, IsNumberOrDate);
    like_rest = like_rest || std::ranges::any_of(below, [&](const std::string& other) {
                  return WithoutDigits(other) == WithoutDigits(value);
                });
  }
  if (std::ranges::any_of(first, IsNumberOrDate)) return false;
  if (unlike_rest) return true;
  if (like_rest) return false;
  const bool wanted_by_name = std::ranges::any_of(hints.columns, [](const WantedColumn& column) {
    return column.required && !column.wanted.empty() && !IsColumnNumber(column.wanted);
  });
  if (wanted_by_name || NamesAny(first, hints)) return true;
  return hints.for_log ? std::nullopt : std::optional(false);
}

TableForm UnderHeader(LineReader& lines, const Sample& sample, size_t index) {
  const Row& header = sample.rows[index];
  lines.Skip(header.line - lines.line_number() + header.lines);
  TableForm form = {.delimiter = sample.delimiter,
                    .names = header.fields,
                    .header_line = header.line,
                    .width = FilledWidth(header.fields),
                    .padded_width = std::max(header.fields.size(), sample.width)};
  // A last column without a name counts if it has values.
  for (const Row& row : std::span(sample.rows).subspan(index)) {
    if (row.fields.size() == header.fields.size())
      form.width = std::max(form.width, FilledWidth(row.fields));
  }
  form.names.resize(form.width);
  return form;
}

absl::StatusOr<TableForm> DetectDelimited(LineReader& lines, const TableHints& hints) {
  std::vector<Sample> samples;
  for (const std::string& delimiter : hints.delimiter.empty()
                                          ? Fields(kDelimiters.begin(), kDelimiters.end())
                                          : Fields{hints.delimiter}) {
    const Sample& sample = samples.emplace_back(lines, delimiter);
    if (sample.rows.empty()) return TableForm{.delimiter = delimiter};
    if (hints.header == Toggle::kOff) continue;
    const std::optional<size_t> index = FindNamingRow(sample, hints);
    // The free text in a table can have "user" and "product" among its words.
    const bool in_prose =
        delimiter == " " && index > 0 &&
        std::any_of(samples.begin(), samples.end() - 1, std::mem_fn(&Sample::is_regular));
    if (index && !in_prose) return UnderHeader(lines, sample, *index);
  }
  const Sample* sample = ChooseByRegularity(samples, hints);
  if (sample == nullptr) return TableForm{.format = LogFormat::kSequences};

  const std::vector<Row>& rows = sample->rows;
  auto first = std::ranges::find_if(rows, [&](const Row& row) {
    return row.fields.size() == sample->width && FilledWidth(row.fields) > 1;
  });
  if (first == rows.end() || NamesAny(rows.front().fields, hints)) first = rows.begin();
  const std::optional<bool> is_header = IsHeader(first->fields, {first + 1, rows.end()}, hints);
  if (!is_header) {
    return lines.FaultAt(first->line, Listed(first->fields),
                         " could be a header or an event; set data.header to true or false, and "
                         "data.columns.user and data.columns.item",
                         AdviceOnSequences(sample->delimiter));
  }
  if (*is_header) return UnderHeader(lines, *sample, first - rows.begin());
  return TableForm{.delimiter = sample->delimiter, .width = sample->width};
}

// The members of the first objects are the columns.
absl::StatusOr<TableForm> DetectJson(LineReader& lines) {
  constexpr size_t kSampleObjects = 1000;
  constexpr size_t kMostColumns = 1000;
  TableForm form = {.format = LogFormat::kJsonLines, .width = 1};
  const std::vector<Row> rows = Table(lines, form).Peek(kSampleObjects);
  std::set<std::string> seen;
  for (const Row& row : rows) {
    if (!row.flaw.empty()) continue;
    VisitMembers(*lines.Peek(row.line - lines.line_number()),
                 [&](const std::string& name, std::string_view text) {
                   if (text != kNotAValue && seen.size() < kMostColumns && seen.insert(name).second)
                     form.names.push_back(name);
                 });
  }
  if (form.names.empty()) {
    const std::string& flaw = rows.front().flaw;
    return lines.FaultAt(rows.front().line, flaw.empty() ? "the object has no values" : flaw,
                         "; JSON Lines has a whole event on each line");
  }
  form.width = form.names.size();
  return form;
}

// Whether `line` starts with `bracket`, and has one of `next` or nothing after that.
bool Opens(const std::string* line, char bracket, std::string_view next) {
  const size_t first = line != nullptr ? line->find_first_not_of(" \t") : std::string::npos;
  if (first == std::string::npos || (*line)[first] != bracket) return false;
  const size_t second = line->find_first_not_of(" \t", first + 1);
  return second == std::string::npos || next.find((*line)[second]) != std::string_view::npos;
}

// The first line may be a comment, or the end of an object that was cut in two. Single quotes are
// not JSON, and get its error; a GUID in braces starts a table.
bool LooksLikeJsonLines(LineReader& lines) {
  return Opens(lines.Peek(), '{', "\"'}") || Opens(lines.Peek(1), '{', "\"");
}

}  // namespace

absl::StatusOr<TableForm> DetectTable(LineReader& lines, TableHints hints) {
  while (lines.Peek() != nullptr && IsBlank(*lines.Peek())) lines.Skip();
  if (lines.Peek() == nullptr || hints.format == LogFormat::kSequences)
    return TableForm{.format = LogFormat::kSequences};
  if (Opens(lines.Peek(), '[', "{")) {
    return lines.FaultAt(lines.line_number(),
                         "this is one JSON array, not JSON Lines; convert it with jq -c '.[]'");
  }
  if (hints.format == LogFormat::kJsonLines ||
      (hints.format == LogFormat::kAuto && LooksLikeJsonLines(lines)))
    return DetectJson(lines);

  // Excel's way to name the delimiter.
  if (const std::string& first = *lines.Peek();
      first.size() == 5 && absl::StartsWithIgnoreCase(first, "sep=")) {
    if (hints.delimiter.empty()) hints.delimiter = first.substr(4);
    lines.Skip();
  }
  return DetectDelimited(lines, hints);
}

std::string_view AdviceOnSequences(const std::string& delimiter) {
  return delimiter == " " || delimiter == "\t"
             ? "; for lines of `user item item ...`, set data.format=sequences"
             : "";
}

bool NearlyAll(const Fields& values, bool (*test)(std::string_view)) {
  const int64_t filled = std::ssize(values) - std::ranges::count(values, "");
  return filled > 0 && 10 * std::ranges::count_if(values, test) >= 9 * filled;
}

}  // namespace reel::internal
