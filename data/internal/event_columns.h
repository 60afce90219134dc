#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/data/internal/column_names.h"
#include "reel/data/internal/detect_table.h"
#include "reel/data/source.h"

namespace reel::internal {

// Which of a table's columns make an event.
struct EventColumns {
  size_t user = 0;
  size_t item = 0;
  Column time;
  // Where the time's column has only the day, and another the rest.
  Column time_of_day;
  Column rating;
  Column event;
  Column order;
  // Others whose names suggest a time.
  Fields other_times;
  // A sentence for each guess that the user should check.
  std::vector<std::string> guesses;
};

// What a log's header is recognised by.
TableHints HintsFor(const LogSource& source);

// Finds `source`'s columns, and guesses those that it does not give from the names and from a
// sample of rows. An error has no place, and names the key to set.
absl::StatusOr<EventColumns> FindEventColumns(const TableForm& form, const std::vector<Row>& sample,
                                              const LogSource& source);

// Whether `id` stands for no user or no item.
bool IsMissing(std::string_view id, const LogSource& source);

}  // namespace reel::internal
