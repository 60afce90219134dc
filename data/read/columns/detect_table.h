#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/data/read/columns/column_names.h"

namespace reel::internal {

inline constexpr std::array kDelimiters = {"\t", "::", ",", ";", "|", "\x01", " "};
inline constexpr size_t kMostTitleRows = 50;

// A column that the reader will look for, with the value of its key.
struct WantedColumn {
  // Any of these will do.
  std::vector<Role> roles;
  std::string wanted;
  bool required = true;
};

// What is known of a file beforehand.
struct TableHints {
  LogFormat format = LogFormat::kAuto;
  std::string delimiter;
  Toggle header = Toggle::kAuto;
  std::vector<WantedColumn> columns;
  // A log may be sequences, and a row that could be its header or an event is an error. Any other
  // file is a table, and such a row is data.
  bool for_log = true;
  // That of a model's own log.
  std::string layout;
  // For a file whose ids are partly known: whether a first row is a header, if its words tell. With
  // this, a row that could be either is an error in any file.
  std::function<std::optional<bool>(const Fields&)> is_header;
};

// Works out a file's form from its first lines, and moves `lines` past any title and header. A file
// that is no table, or is empty, has the format kSequences.
absl::StatusOr<TableForm> DetectTable(LineReader& lines, TableHints hints);

bool LooksLikeJsonLines(LineReader& lines);

// The end of an error about a table's columns, in case the file is no table at all.
std::string_view AdviceOnSequences(const std::string& delimiter);

}  // namespace reel::internal
