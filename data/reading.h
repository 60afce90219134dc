#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "reel/data/source.h"

namespace reel {

// What was understood of one file.
struct FileReading {
  std::string name;
  LogFormat format = LogFormat::kTable;
  std::string encoding;
  // "gzip", "zstd" or nothing.
  std::string compression;
  std::string delimiter;
  // Counted from 1; 0 if there is none.
  int64_t header_line = 0;
  // Of all its columns.
  std::vector<std::string> names;
  // Those that were used, by name or else by number.
  LogColumns columns;
  // Those that add to these, such as a time of day, the earlier items or a quantity.
  std::vector<std::string> also_used;

  // Those that there are, under "user", "item" and so on.
  std::vector<std::pair<std::string, std::string>> ColumnsByRole() const;
  // As in `user "userId", item "movieId"`.
  std::string DescribeColumns() const;
};

// What was understood of a table of items or of users.
struct TableReading {
  // Calls `visit(id, title)` for each item that has one.
  void ForEachTitle(const std::function<void(std::string_view, std::string_view)>& visit) const;
  // Some lines that say all of this.
  std::string Describe() const;

  std::string name;
  // "item" or "user".
  std::string noun;
  std::string id_column;
  FeatureKinds kinds;
  // Each other column, with why it is no feature.
  std::vector<std::pair<std::string, std::string>> unused;
  int64_t rows = 0;
  // How many of the log's ids have a row, and how many have none.
  int64_t found = 0;
  int64_t missing = 0;
  // Each id and then its title, with a zero byte after either.
  std::string titles;
};

// What was understood of a log, and what was left out.
struct LogReading {
  std::vector<FileReading> files;
  // How times were written, as in "milliseconds" or "day-first dates". Empty if there are none.
  std::string time_unit;
  // Whether some file had the newest row first, and was read from its end.
  bool newest_first = false;
  // How many have a row, be it an event or not.
  int64_t users = 0;
  // Rows by reason: no_user, no_item, malformed, return, event_type, rating, overlap, no_time,
  // repeat and k_core.
  std::map<std::string, int64_t> skipped;
  // Rows of each type of event, before the filters. Types after the first hundred are not listed.
  std::map<std::string, int64_t> event_types;
  // A sentence for each guess or oddity that the user should know of.
  std::vector<std::string> warnings;
  // How to read other logs for a model of this one.
  LogRules rules;
  // Those that were read beside it, with the items' first.
  std::vector<TableReading> tables;

  int64_t total_skipped() const;
  // As in "12 without a user, 3 malformed".
  std::string DescribeSkipped() const;
  // `fault` with the latest file's columns, as its kColumnsPayload.
  absl::Status WithColumns(absl::Status fault) const;
};

// An error that comes after columns were taken has their description under this name.
inline constexpr const char* kColumnsPayload = "reel/columns";

}  // namespace reel
