#pragma once

#include <optional>
#include <string>

#include "reel/data/log.h"

namespace reel::internal {

// Reads a number, whole or not, or an ISO 8601 date with or without a time and a zone. A date gives
// Unix seconds, and one without a zone is taken as UTC.
std::optional<Timestamp> ParseTimestamp(const std::string& text);

// The unit, from seconds to nanoseconds, that puts a log's latest time before the year 5138.
int64_t GuessTicksPerSecond(int64_t latest);

}  // namespace reel::internal
