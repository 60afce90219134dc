// A row that names the wanted columns settles everything: its delimiter is the file's, and what
// lies above it is a title. Failing that, the delimiter is the one that gives most rows one width,
// and the first row is a header if it is unlike the rest.
#include "reel/data/read/columns/detect_table.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "reel/data/read/text/json_line.h"
#include "reel/data/read/text/other_forms.h"
#include "reel/data/read/time/time_column.h"
#include "reel/data/read/time/timestamp.h"

namespace reel::internal {
namespace {

constexpr size_t kRowsForForm = 100;

bool IsNumberOrDate(std::string_view text) { return IsNumber(text) || IsDate(text); }

// The first rows of a file, as one delimiter splits them.
struct Trial {
  Trial(LineReader& lines, const std::string& separator)
      : delimiter(separator), rows(Table(lines, {.delimiter = separator}).Peek(kRowsForForm)) {
    std::map<size_t, size_t> counts;
    for (const Row& row : rows) counts[row.fields.size()] += row.flaw.empty() ? 1 : 0;
    for (const auto& [fields, count] : counts) {
      if (fields > 1 && count >= regular_rows)
        std::tie(width, regular_rows) = std::pair(fields, count);
    }
  }

  bool is_regular() const { return regular_rows > 0 && 2 * regular_rows >= rows.size(); }

  TableForm form() const { return {.delimiter = delimiter, .width = width}; }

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

std::optional<size_t> FindNamingRow(const Trial& sample, const TableHints& hints) {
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
// could be. Sequences may have tabs too: between all their words, or after the user alone.
bool MakesTable(const Trial& words, const TableHints& hints) {
  if (NamesAny(words.rows.front().fields, hints)) return true;
  const Sample sample(words.form(), words.rows);
  const bool timed =
      sample.Where([](const Evidence& c) { return c.Holds(LooksLikeTime); }).size() == 1;
  const bool repeats = sample[0].distinct < sample.size();
  const bool even = words.regular_rows == words.rows.size();
  const auto has_space = [](const std::string& text) { return text.find(' ') < text.size(); };
  if (words.delimiter == "\t")
    return repeats || timed ||
           (even && (words.width > 2 || std::ranges::none_of(sample[1].values, has_space)));
  return words.width > 2 && words.is_regular() &&
         (timed || (even && words.rows.size() > 1 && (words.width <= 5 || repeats)));
}

// Null for sequences.
const Trial* ChooseByRegularity(const std::vector<Trial>& samples, const TableHints& hints) {
  const bool must_be_table = hints.format == LogFormat::kTable || !hints.for_log ||
                             samples.size() == 1 || hints.header == Toggle::kOn ||
                             std::ranges::any_of(hints.columns, [](const WantedColumn& column) {
                               return !column.wanted.empty() && column.wanted != "none";
                             });
  const auto merit = [](const Trial& sample) {
    return std::tuple(sample.is_regular() && sample.delimiter != " ", sample.regular_rows,
                      sample.width);
  };
  const Trial& best = *std::ranges::max_element(samples, {}, merit);
  if (must_be_table) return &best;
  const Trial& words = std::get<bool>(merit(best)) ? best : samples.back();
  const bool blanks = words.delimiter == "\t" || words.delimiter == " ";
  return !blanks || MakesTable(words, hints) ? &words : nullptr;
}

std::string WithoutDigits(std::string text) {
  std::erase_if(text, absl::ascii_isdigit);
  return text;
}

// Empty if there is no telling.
std::optional<bool> IsHeader(const Fields& first, const std::vector<Row>& rest,
                             const TableHints& hints) {
  if (hints.header != Toggle::kAuto) return hints.header == Toggle::kOn;
  if (const std::optional<bool> told = hints.is_header ? hints.is_header(first) : std::nullopt)
    return told;
  bool like_rest = false;
  bool unlike_rest = false;
  for (size_t column = 0; column < first.size(); ++column) {
    const std::string& value = first[column];
    const Evidence below = {ValuesIn(rest, column)};
    // What pandas writes for columns without names.
    const bool is_own_index =
        value == std::to_string(column) || value == std::to_string(column - 1);
    if (is_own_index && below.Holds(LooksLikeTime)) return true;
    if (value.empty()) continue;
    unlike_rest = unlike_rest || below.Holds(IsNumberOrDate);
    like_rest = like_rest || std::ranges::any_of(below.values, [&](const std::string& other) {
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
  return hints.for_log || hints.is_header ? std::nullopt : std::optional(false);
}

TableForm UnderHeader(LineReader& lines, const Trial& sample, size_t index) {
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
  std::vector<Trial> samples;
  for (const std::string& delimiter : hints.delimiter.empty()
                                          ? Fields(kDelimiters.begin(), kDelimiters.end())
                                          : Fields{hints.delimiter}) {
    const Trial& sample = samples.emplace_back(lines, delimiter);
    if (sample.rows.empty()) return TableForm{.delimiter = delimiter};
    if (hints.header == Toggle::kOff) continue;
    const std::optional<size_t> index = FindNamingRow(sample, hints);
    // The free text in a table can have "user" and "product" among its words.
    const bool in_prose =
        delimiter == " " && index > 0 &&
        std::any_of(samples.begin(), samples.end() - 1, std::mem_fn(&Trial::is_regular));
    if (index && !in_prose) return UnderHeader(lines, sample, *index);
  }
  const auto known = std::ranges::find_if(samples, [&](const Trial& trial) {
    return trial.regular_rows == trial.rows.size() && trial.form().Layout() == hints.layout;
  });
  const Trial* sample = known != samples.end() ? &*known : ChooseByRegularity(samples, hints);
  if (sample == nullptr) {
    const std::vector<Row>& words = samples.back().rows;
    const auto is_foreign = [&](const Row& row) {
      return lines.Peek(row.line - lines.line_number())->find_first_of(",;|\"<>[]") !=
             std::string::npos;
    };
    if (2 * std::ranges::count_if(words, is_foreign) <= std::ssize(words))
      return TableForm{.format = LogFormat::kSequences};
    return lines.FaultAt(
        lines.line_number(),
        "the rows have no one width, as a table's do, and more than spaces between their words",
        AdviceOnSequences(" "));
  }

  const std::vector<Row>& rows = sample->rows;
  auto first = std::ranges::find_if(rows, [&](const Row& row) {
    return row.fields.size() == sample->width && FilledWidth(row.fields) > 1;
  });
  if (first == rows.end() || NamesAny(rows.front().fields, hints)) first = rows.begin();
  const std::optional<bool> is_header = IsHeader(first->fields, {first + 1, rows.end()}, hints);
  if (!is_header && !hints.for_log) {
    return lines.FaultAt(first->line, Listed(first->fields),
                         " could be a header or data; start the file with a header that names the "
                         "columns user and item");
  }
  if (!is_header && known == samples.end()) {
    return lines.FaultAt(first->line, Listed(first->fields),
                         " could be a header or an event; set data.header to true or false, and "
                         "data.columns.user and data.columns.item",
                         AdviceOnSequences(sample->delimiter));
  }
  if (is_header.value_or(false)) return UnderHeader(lines, *sample, first - rows.begin());
  return sample->form();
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

}  // namespace

// The first line may be a comment, or the end of an object that was cut in two. A GUID in braces
// starts a table.
bool LooksLikeJsonLines(LineReader& lines) {
  const auto starts = [&](size_t line, const char* pattern) {
    return lines.Peek(line) != nullptr && StartsAs(*lines.Peek(line), pattern);
  };
  return starts(0, "{*([ \t])?([\"}]*)") || starts(1, "{*([ \t])?(\"*)");
}

absl::StatusOr<TableForm> DetectTable(LineReader& lines, TableHints hints) {
  while (lines.Peek() != nullptr && IsBlank(*lines.Peek())) lines.Skip();
  if (lines.Peek() == nullptr || hints.format == LogFormat::kSequences)
    return TableForm{.format = LogFormat::kSequences};
  REEL_RETURN_IF_ERROR(
      At(Text(lines.name(), ":", lines.line_number()), RefuseTextForm(*lines.Peek())));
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

}  // namespace reel::internal
