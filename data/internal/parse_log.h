#pragma once

#include <string>
#include <vector>

#include "reel/data/internal/read_blocks.h"
#include "reel/data/read_log.h"

namespace reel::internal {

// ReadLog without the cache. `files` are those of `source`.
absl::StatusOr<Log> ParseLog(const LogSource& source, const std::vector<std::string>& files,
                             Parallelism parallelism, LogReading& reading);

}  // namespace reel::internal
