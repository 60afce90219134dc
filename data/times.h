#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>

#include <absl/status/status.h>

namespace reel {

// A moment in Unix time.
struct Timestamp {
  int64_t seconds = 0;
  int32_t nanoseconds = 0;

  friend auto operator<=>(const Timestamp&, const Timestamp&) = default;
};

inline constexpr int64_t kSecondsPerDay = 86'400;
// The end of the year 9999 in any zone, up to which a log's times are read. As milliseconds, that
// is early in 1978.
inline constexpr int64_t kLatestSeconds = 253'402'300'800 + 2 * kSecondsPerDay;

// The earliest and the latest of some Unix times.
struct TimeSpan {
  void Add(const TimeSpan& other) {
    *this = {std::min(earliest, other.earliest), std::max(latest, other.latest)};
  }
  int64_t length() const { return latest - earliest; }

  int64_t earliest = std::numeric_limits<int64_t>::max();
  int64_t latest = std::numeric_limits<int64_t>::min();
};

// An error if `time` lies beyond kLatestSeconds, in either direction.
absl::Status CheckUnixSeconds(int64_t time);

// As in "2024-01-31T08:26:00Z".
std::string FormatTime(int64_t unix_seconds);

}  // namespace reel
