// The bytes of a log's cache; docs/files.md gives their layout.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "reel/data/log.h"
#include "reel/data/reading.h"

namespace reel::internal {

// To be raised with any change to the layout, or to what the reader makes of some file.
inline constexpr int64_t kCacheVersion = 4;

struct CachedLog {
  // Says what it was made from.
  std::string origin;
  LogReading reading;
  Log log;
};

absl::Status WriteCache(const std::filesystem::path& path, const CachedLog& cached, int threads);

// Checks all of `bytes`, which the log then shares. Nothing if they are of another version or
// origin, and an error if they are damaged.
absl::StatusOr<std::optional<CachedLog>> ReadCache(const SharedArray<char>& bytes,
                                                   std::string_view origin, int threads);

}  // namespace reel::internal
