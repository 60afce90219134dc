#include "reel/data/item_file.h"

#include "reel/core/internal/status.h"
#include "reel/data/internal/detect_table.h"
#include "reel/data/internal/json_line.h"

namespace reel {
namespace {

using internal::Column;
using internal::LineReader;
using internal::Role;
using internal::Row;
using internal::TableForm;

// In a file about items, that is enough of a name.
constexpr Role kPlainIdRole = {"item", "id"};

absl::StatusOr<size_t> FindRequired(const TableForm& form, const std::vector<Role>& roles,
                                    const std::string& wanted, size_t place_without_header) {
  const std::string key = internal::Text("titles.columns.", roles.front().name);
  if (form.names.empty() && wanted.empty() && place_without_header < form.width)
    return place_without_header;
  for (const Role& role : roles) {
    REEL_ASSIGN_OR_RETURN(const Column column, FindColumn(form, role, key, wanted));
    if (column) return *column;
  }
  return NoSuchColumn(form, roles.front(), key);
}

// Calls `visit(fields)` for each row.
template <typename Visit>
absl::Status ForEachRow(LineReader& lines, const TableForm& form, const Visit& visit) {
  internal::Table table(lines, form);
  for (Row row; table.Next(row);) {
    if (!row.flaw.empty()) return lines.FaultAt(row.line, row.flaw);
    visit(row.fields);
  }
  return lines.status();
}

}  // namespace

void TitleSource::Declare(Keys keys) {
  keys.Add("path", path, "A table of items and their titles, for the report.");
  keys.Add("encoding", encoding, "As `data.encoding`.");
  keys.Section("columns").Add("item", item_column,
                              "Its column of ids, by name or by number from 1. Guessed if empty.");
  keys.Section("columns").Add("title", title_column, "Its column of titles, likewise.");
}

absl::StatusOr<Titles> ReadTitles(const TitleSource& source) {
  Titles titles;
  if (source.path.empty()) return titles;
  const std::vector<Role> id_roles = {internal::kItemRole, kPlainIdRole};
  LineReader lines(source.path, source.encoding);
  REEL_ASSIGN_OR_RETURN(
      const TableForm form,
      DetectTable(lines, {.columns = {{id_roles, source.item_column},
                                      {{internal::kTitleRole}, source.title_column}},
                          .for_log = false}));
  REEL_RETURN_IF_ERROR(lines.status());
  if (form.width == 0) return internal::BadInput(lines.name(), ": the file holds no titles");
  const absl::StatusOr<size_t> id = FindRequired(form, id_roles, source.item_column, 0);
  const absl::StatusOr<size_t> title =
      FindRequired(form, {internal::kTitleRole}, source.title_column, 1);
  if (!id.ok() || !title.ok())
    return lines.FaultAt(std::max<int64_t>(form.header_line, 1),
                         (id.ok() ? title : id).status().message());
  REEL_RETURN_IF_ERROR(ForEachRow(lines, form, [&](const internal::Fields& row) {
    if (!row[*title].empty() && row[*title] != internal::kNotAValue)
      titles.try_emplace(row[*id], row[*title]);
  }));
  return titles;
}

absl::StatusOr<std::vector<std::string>> ReadItemIds(const std::string& path) {
  LineReader lines(path, "auto");
  // No line holds a line break, so this makes each one a single field.
  TableForm form = {.delimiter = "\n", .width = 1};
  size_t column = 0;
  for (const char* delimiter : {"\n", "\t", ",", ";", "|"}) {
    const std::vector<Row> first = internal::Table(lines, {.delimiter = delimiter}).Peek(1);
    const internal::Fields names = first.empty() ? internal::Fields() : first[0].fields;
    std::vector<size_t> found = ColumnsFor(names, internal::kItemRole);
    if (found.empty()) found = ColumnsFor(names, kPlainIdRole);
    // A word such as "book" alone on its line may as well be an id.
    if (found.size() != 1 || (names.size() == 1 && !internal::Simplified(names[0]).ends_with("id")))
      continue;
    form = {.delimiter = delimiter, .names = names, .width = names.size()};
    column = found.front();
  }
  std::vector<std::string> ids;
  REEL_RETURN_IF_ERROR(
      ForEachRow(lines, form, [&](const internal::Fields& row) { ids.push_back(row[column]); }));
  return ids;
}

absl::StatusOr<std::vector<std::string>> SplitIds(std::string_view name, const std::string& list) {
  internal::Record record;
  SplitRecord(",", 0, list, [](size_t /*ahead*/) { return std::nullopt; }, record);
  if (!record.flaw.empty()) return internal::BadInput(name, ": ", record.flaw);
  std::erase(record.fields, "");
  return internal::Fields(record.fields.begin(), record.fields.end());
}

}  // namespace reel
