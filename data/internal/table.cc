#include "reel/data/internal/table.h"

#include <algorithm>
#include <utility>

#include "reel/data/internal/json_line.h"

namespace reel::internal {

Table::Table(LineReader& lines, TableForm form) : lines_(lines), form_(std::move(form)) {
  if (form_.format != LogFormat::kJsonLines) return;
  for (const std::string& name : form_.names) column_of_.emplace(name, column_of_.size());
}

bool Table::Next(Row& row) {
  while (ReadAt(0, row)) {
    lines_.Skip(row.lines);
    if (!IsPassedOver(row)) return true;
  }
  return false;
}

std::vector<Row> Table::Peek(size_t count) {
  constexpr size_t kMostLines = 10'000;
  constexpr size_t kMostBytes = size_t{1} << 20;
  std::vector<Row> rows;
  size_t bytes = 0;
  size_t ahead = 0;
  for (Row row;
       rows.size() < count && ahead < kMostLines && bytes < kMostBytes && ReadAt(ahead, row);) {
    for (const size_t end = ahead + row.lines; ahead < end; ++ahead)
      bytes += lines_.Peek(ahead)->size();
    if (!IsPassedOver(row)) rows.push_back(row);
  }
  return rows;
}

bool Table::ReadAt(size_t ahead, Row& row) {
  const std::string* line = lines_.Peek(ahead);
  if (line == nullptr) return false;
  row.line = lines_.line_number() + static_cast<int64_t>(ahead);
  if (form_.format == LogFormat::kJsonLines) {
    ReadJson(*line, row);
  } else {
    ReadDelimited(ahead, row);
  }
  if (!row.flaw.empty()) row.lines = 1;
  return true;
}

void Table::ReadDelimited(size_t ahead, Row& row) {
  SplitRecord(
      form_.delimiter, form_.width, [&](size_t more) { return lines_.Peek(ahead + more); }, row);
  const size_t count = row.fields.size();
  if (!row.flaw.empty() || form_.width == 0 || count == form_.width) return;
  const size_t filled = FilledWidth(row.fields);
  if (filled == 0 ||
      (count > form_.width && count <= form_.padded_width && filled <= form_.width)) {
    row.fields.resize(form_.width);
  } else {
    row.flaw = Text("expected ", form_.width, " fields",
                    form_.names.empty() ? "" : " as in the header", ", got ", count);
  }
}

void Table::ReadJson(const std::string& line, Row& row) const {
  row.fields.assign(IsBlank(line) ? 0 : form_.width, "");
  row.flaw =
      IsBlank(line) ? "" : VisitMembers(line, [&](const std::string& name, std::string_view text) {
        if (const auto column = column_of_.find(name); column != column_of_.end())
          row.fields[column->second] = text;
      });
}

bool Table::IsPassedOver(const Row& row) const {
  if (!row.flaw.empty()) return false;
  if (form_.format == LogFormat::kJsonLines) return row.fields.empty();
  return FilledWidth(row.fields) == 0 || row.fields == form_.names;
}

size_t FilledWidth(const Fields& fields) {
  size_t width = fields.size();
  while (width > 0 && fields[width - 1].empty()) --width;
  return width;
}

Fields ValuesIn(const std::vector<Row>& rows, size_t column) {
  Fields values;
  for (const Row& row : rows) {
    if (row.flaw.empty() && column < row.fields.size()) values.push_back(row.fields[column]);
  }
  return values;
}

}  // namespace reel::internal
