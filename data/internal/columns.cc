#include "reel/data/internal/columns.h"

#include <algorithm>
#include <array>
#include <span>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "reel/core/internal/status.h"
#include "reel/data/internal/timestamp.h"

namespace reel::internal {
namespace {

using Row = std::vector<std::string>;
using Column = std::optional<size_t>;

// The usual names, in lower case and without separators. A name may also end in "id".
constexpr std::array kUserNames = {"user", "uid", "customer", "visitor", "reviewer", "session"};
constexpr std::array kItemNames = {"item",    "iid",  "movie", "product",
                                   "article", "asin", "sku",   "stockcode"};
constexpr std::array kTimeNames = {"timestamp",   "time",          "ts",        "datetime",
                                   "date",        "eventtime",     "eventdate", "createdat",
                                   "invoicedate", "unixreviewtime"};

struct Role {
  std::string_view name;
  std::span<const char* const> usual_names;
};

constexpr Role kUser = {"user", kUserNames};
constexpr Role kItem = {"item", kItemNames};
constexpr Role kTime = {"time", kTimeNames};

// "User ID", "userId" and RecBole's "user_id:token" all become "userid".
std::string Simplified(const std::string& name) {
  std::string simple = absl::AsciiStrToLower(name.substr(0, name.find(':')));
  std::erase_if(simple, [](char c) { return c == '_' || c == '-' || c == ' ' || c == '.'; });
  return simple;
}

template <typename Predicate>
std::vector<size_t> ColumnsWhere(const Row& row, const Predicate& predicate) {
  std::vector<size_t> columns;
  for (size_t column = 0; column < row.size(); ++column) {
    if (predicate(row[column])) columns.push_back(column);
  }
  return columns;
}

std::vector<size_t> UsualColumns(const Row& row, const Role& role) {
  return ColumnsWhere(row, [&](const std::string& name) {
    const std::string simple = Simplified(name);
    return std::ranges::any_of(role.usual_names, [&](const std::string& usual) {
      return simple == usual || simple == usual + "id";
    });
  });
}

std::vector<size_t> NamedColumns(const Row& row, const std::string& wanted) {
  std::vector<size_t> exact =
      ColumnsWhere(row, [&](const std::string& name) { return name == wanted; });
  if (!exact.empty()) return exact;
  return ColumnsWhere(
      row, [&](const std::string& name) { return Simplified(name) == Simplified(wanted); });
}

std::string Listed(const Row& row) {
  constexpr size_t kMostListed = 12;
  std::string list;
  for (size_t i = 0; i < std::min(row.size(), kMostListed); ++i)
    list += (i > 0 ? ", " : "") + Quoted(row[i]);
  return row.size() > kMostListed ? list + ", ..." : list;
}

bool IsNumber(const std::string& text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

absl::StatusOr<Column> FindColumn(const Row& row, const Role& role, const std::string& wanted,
                                  bool required) {
  const std::string key = Text("data.columns.", role.name);
  if (size_t number = 0; IsNumber(wanted) && absl::SimpleAtoi(wanted, &number)) {
    if (number >= 1 && number <= row.size()) return Column(number - 1);
    return BadInput(key, " is ", wanted, ", but the columns are numbered from 1 to ", row.size());
  }
  const std::vector<size_t> found =
      wanted.empty() ? UsualColumns(row, role) : NamedColumns(row, wanted);
  if (found.size() == 1) return Column(found[0]);
  if (found.size() > 1) {
    return BadInput("both ", Quoted(row[found[0]]), " (column ", found[0] + 1, ") and ",
                    Quoted(row[found[1]]), " (column ", found[1] + 1, ") could be the ", role.name,
                    "; set ", key);
  }
  if (!required && wanted.empty()) return Column();
  return BadInput(
      "found no ", role.name, " column", wanted.empty() ? "" : " named " + Quoted(wanted),
      " among ", Listed(row), "; set ", key, " to its name or number",
      role.name == kUser.name && wanted.empty() ? ", or data.format=sequences if it is no table"
                                                : "");
}

// A column such as "watch_time" may or may not say when an event happened, so the user must decide.
absl::Status CheckNoTimeIsOverlooked(const Row& header, const TableLayout& layout) {
  constexpr std::array kHints = {"timestamp", "_time", "_date", " time", " date",
                                 "Time",      "Date",  "time_", "date_"};
  for (size_t column = 0; column < header.size(); ++column) {
    const std::string& name = header[column];
    const auto hints = [&](const char* hint) {
      return name.starts_with(hint) || name.ends_with(hint);
    };
    if (column != layout.user && column != layout.item &&
        (std::ranges::any_of(kHints, hints) || name.ends_with("_at"))) {
      return BadInput(Quoted(name), " could be the time; set data.columns.time to it, or to none");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> IsHeader(const Row& first_row, const LogSource& source,
                              const TableLayout& layout) {
  if (!IsNumber(source.columns.user) || !IsNumber(source.columns.item)) return true;
  if (source.header != Toggle::kAuto) return source.header == Toggle::kOn;
  if (layout.time) return !ParseTime(first_row[*layout.time]);
  if (HasKnownColumnName(first_row)) return true;
  if (IsNumber(first_row[layout.user]) || IsNumber(first_row[layout.item])) return false;
  return BadInput("this row could be a header or an event; set data.header to true or false");
}

}  // namespace

absl::StatusOr<TableLayout> FindColumns(const Row& first_row, const LogSource& source) {
  const LogColumns& wanted = source.columns;
  REEL_ASSIGN_OR_RETURN(const Column user, FindColumn(first_row, kUser, wanted.user, true));
  REEL_ASSIGN_OR_RETURN(const Column item, FindColumn(first_row, kItem, wanted.item, true));
  TableLayout layout = {
      .width = first_row.size(), .user = user.value_or(0), .item = item.value_or(0)};
  if (wanted.time != "none") {
    REEL_ASSIGN_OR_RETURN(layout.time, FindColumn(first_row, kTime, wanted.time, false));
    if (!layout.time) REEL_RETURN_IF_ERROR(CheckNoTimeIsOverlooked(first_row, layout));
  }
  if (user == item || user == layout.time || item == layout.time) {
    return BadInput("data.columns gives one column two meanings");
  }
  REEL_ASSIGN_OR_RETURN(layout.has_header, IsHeader(first_row, source, layout));
  return layout;
}

bool HasKnownColumnName(const Row& row) {
  return std::ranges::any_of(std::array{kUser, kItem, kTime},
                             [&](const Role& role) { return !UsualColumns(row, role).empty(); });
}

}  // namespace reel::internal
