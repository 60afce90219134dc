#include "reel/data/times.h"

#include <absl/time/time.h>

#include "reel/core/internal/status.h"

namespace reel {

absl::Status CheckUnixSeconds(int64_t time) {
  if (time >= -kLatestSeconds && time <= kLatestSeconds) return absl::OkStatus();
  return internal::BadInput(
      "the time ", time,
      " is too large to be in Unix seconds; if it is in milliseconds, divide it by 1000");
}

std::string FormatTime(int64_t unix_seconds) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(unix_seconds),
                          absl::UTCTimeZone());
}

}  // namespace reel
