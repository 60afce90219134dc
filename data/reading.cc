#include "reel/data/reading.h"

#include "reel/core/internal/status.h"
#include "reel/data/skip_reasons.h"

namespace reel {

std::vector<std::pair<std::string, std::string>> FileReading::ColumnsByRole() const {
  std::vector<std::pair<std::string, std::string>> roles = {
      {"user", columns.user},     {"item", columns.item},   {"time", columns.time},
      {"rating", columns.rating}, {"event", columns.event}, {"order", columns.order}};
  std::erase_if(roles, [](const auto& role) { return role.second.empty(); });
  return roles;
}

std::string FileReading::DescribeColumns() const {
  std::string text;
  for (const auto& [role, column] : ColumnsByRole())
    text += internal::Text(text.empty() ? "" : ", ", role, " ",
                           names.empty() ? column : internal::Quoted(column));
  return also_used.empty() ? text : text + ", with " + internal::Listed(also_used);
}

void TableReading::ForEachTitle(
    const std::function<void(std::string_view, std::string_view)>& visit) const {
  for (const char* next = titles.data(); next < titles.data() + titles.size();) {
    const std::string_view id = next;
    const std::string_view title = id.end() + 1;
    visit(id, title);
    next = title.end() + 1;
  }
}

std::string TableReading::Describe() const {
  std::string text =
      internal::Text(name, ": ", rows, " ", noun, "s by ", internal::Quoted(id_column),
                     ", of which ", rows - found, " are not in the log");
  if (missing > 0) text += internal::Text("; ", missing, " of the log's have no row");
  text += internal::Text("\nFeatures of ", noun,
                         "s: ", kinds.empty() ? "none" : reel::Describe(kinds), "\n");
  for (const auto& [column, why] : unused)
    text += internal::Text("Not used: ", internal::Quoted(column), ", ", why, "\n");
  return text;
}

int64_t LogReading::total_skipped() const {
  int64_t total = 0;
  for (const auto& [reason, rows] : skipped) total += rows;
  return total;
}

std::string LogReading::DescribeSkipped() const {
  std::string text;
  for (const auto& [key, words] : internal::kSkipNames) {
    if (skipped.contains(key))
      text += internal::Text(text.empty() ? "" : ", ", skipped.at(key), " ", words);
  }
  return text;
}

absl::Status LogReading::WithColumns(absl::Status fault) const {
  const std::string columns = files.empty() ? "" : files.back().DescribeColumns();
  if (!columns.empty()) fault.SetPayload(kColumnsPayload, absl::Cord(columns));
  return fault;
}

}  // namespace reel
