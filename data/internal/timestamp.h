#pragma once

#include <optional>
#include <string>

#include "reel/data/log.h"

namespace reel::internal {

struct ParsedTime {
  Timestamp time;
  // Of a number, the unit from seconds to nanoseconds that puts it before the year 5138.
  int64_t ticks_per_second = 1;
};

// Reads a number, whole or not, or an ISO 8601 date with or without a time and a zone. A date gives
// Unix seconds, and one without a zone is taken as UTC.
std::optional<ParsedTime> ParseTime(const std::string& text);

}  // namespace reel::internal
