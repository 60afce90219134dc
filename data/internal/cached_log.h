#pragma once

#include <string>
#include <vector>

#include "reel/data/read_log.h"

namespace reel::internal {

// ReadLog for a source with a cache, which it opens if that is up to date, and else writes. `files`
// are those of `source`.
absl::StatusOr<Log> ReadThroughCache(const LogSource& source, const std::vector<std::string>& files,
                                     int threads, LogReading& reading);

}  // namespace reel::internal
