#include "reel/data/read_log.h"

#include "reel/core/internal/status.h"
#include "reel/data/internal/cached_log.h"
#include "reel/data/internal/parse_log.h"
#include "reel/data/internal/skip_reasons.h"
#include "reel/data/internal/tasks.h"

namespace reel {

int64_t LogReading::total_skipped() const {
  int64_t total = 0;
  for (const auto& [reason, rows] : skipped) total += rows;
  return total;
}

std::string LogReading::DescribeSkipped() const {
  std::string text;
  for (const auto& [key, words] : internal::kSkipNames) {
    if (skipped.contains(key))
      text += internal::Text(text.empty() ? "" : ", ", skipped.at(key), " ", words);
  }
  return text;
}

absl::StatusOr<Log> ReadLog(const LogSource& source) {
  LogReading unwanted;
  return ReadLog(source, unwanted);
}

absl::StatusOr<Log> ReadLog(const LogSource& source, LogReading& reading, int64_t threads) {
  REEL_ASSIGN_OR_RETURN(const std::vector<std::string> files, source.Files());
  const int count = internal::ThreadsFor(threads);
  return source.cache.empty() ? internal::ParseLog(source, files, {count}, reading)
                              : internal::ReadThroughCache(source, files, count, reading);
}

}  // namespace reel
