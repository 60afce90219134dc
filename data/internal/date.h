#pragma once

#include <optional>
#include <string_view>

#include "reel/data/log.h"

namespace reel::internal {

// What a text means under either order of day and month. Most forms leave no choice, and give both
// the same; a text that is no date gives neither.
struct DateReadings {
  std::optional<Timestamp> day_first;
  std::optional<Timestamp> month_first;
};

// Reads dates such as 2024-01-31, 20240131, 31/01/2024, 1.31.24, 31 Jan 2024 and Jan 31, 2024, with
// or without a time of day and a zone. Without a zone it is UTC.
DateReadings ParseDate(std::string_view text);

// Whether `text` is a time of day alone, such as 8:26 or 08:26:00 PM.
bool IsTimeOfDay(std::string_view text);

}  // namespace reel::internal
