#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/data/read_log.h"

namespace reel::internal {

// Which of a table's fields, counted from 0, make an event.
struct TableLayout {
  size_t width = 0;
  bool has_header = true;
  size_t user = 0;
  size_t item = 0;
  std::optional<size_t> time;
};

// Finds `source`'s columns from a table's first row, and guesses those that are not given.
absl::StatusOr<TableLayout> FindColumns(const std::vector<std::string>& first_row,
                                        const LogSource& source);

// Whether `row` has any of the usual names of a user, item or time column.
bool HasKnownColumnName(const std::vector<std::string>& row);

}  // namespace reel::internal
