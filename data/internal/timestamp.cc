#include "reel/data/internal/timestamp.h"

#include <array>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/time/time.h>

namespace reel::internal {
namespace {

constexpr int32_t kBillion = 1'000'000'000;

// "123.456" is read in two parts, since a double cannot hold Unix seconds to the nanosecond.
std::optional<Timestamp> ParseNumber(const std::string& text) {
  Timestamp time;
  if (absl::SimpleAtoi(text, &time.ticks)) return time;
  double value = 0;
  if (!absl::SimpleAtod(text, &value) || !(std::abs(value) < 0x1p63)) return std::nullopt;
  double fraction = 0;
  const size_t point = text.find('.');
  const bool plain =
      value >= 0 && point != std::string::npos && text.find_first_of("eE") == std::string::npos;
  if (!plain || !absl::SimpleAtoi(text.substr(0, point), &time.ticks) ||
      !absl::SimpleAtod("0" + text.substr(point), &fraction)) {
    time.ticks = static_cast<int64_t>(std::floor(value));
    fraction = value - std::floor(value);
  }
  time.billionths = static_cast<int32_t>(std::lround(fraction * kBillion));
  return time;
}

std::optional<Timestamp> ParseDate(const std::string& text) {
  // A blank in a format matches any number of them, and %Ez matches "Z" too.
  static constexpr std::array kFormats = {"%E4Y-%m-%dT%H:%M:%E*S%Ez",  "%E4Y-%m-%d %H:%M:%E*S",
                                          "%E4Y-%m-%dT%H:%M:%E*S",     "%E4Y-%m-%d",
                                          "%E4Y-%m-%d %H:%M:%E*S %Ez", "%E4Y-%m-%d %H:%M:%E*S UTC",
                                          "%E4Y-%m-%d %H:%M",          "%E4Y-%m-%dT%H:%M",
                                          "%E4Y-%m-%d %H:%M %Ez",      "%E4Y-%m-%dT%H:%M%Ez",
                                          "%E4Y%m%dT%H%M%E*S%Ez",      "%E4Y%m%dT%H%M%E*S"};
  // Abseil would also take "infinite-future".
  if (text.empty() || !absl::ascii_isdigit(text.front())) return std::nullopt;
  for (const char* format : kFormats) {
    if (absl::Time time; absl::ParseTime(format, text, &time, nullptr)) {
      const timespec parts = absl::ToTimespec(time);
      return Timestamp{parts.tv_sec, static_cast<int32_t>(parts.tv_nsec)};
    }
  }
  return std::nullopt;
}

int64_t GuessTicksPerSecond(int64_t ticks) {
  constexpr int64_t kMostSeconds = 100'000'000'000;
  int64_t per_second = 1;
  while (ticks / per_second >= kMostSeconds) per_second *= 1000;
  return per_second;
}

}  // namespace

std::optional<ParsedTime> ParseTime(const std::string& text) {
  if (const auto number = ParseNumber(text))
    return ParsedTime{*number, GuessTicksPerSecond(number->ticks)};
  if (const auto date = ParseDate(text)) return ParsedTime{*date, 1};
  return std::nullopt;
}

}  // namespace reel::internal
