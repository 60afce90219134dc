#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/core/config.h"
#include "reel/data/log.h"

namespace reel {

enum class LogFormat : uint8_t { kAuto, kTable, kSequences, kJsonLines };

enum class TimeUnit : uint8_t {
  kAuto,
  kSeconds,
  kMilliseconds,
  kMicroseconds,
  kNanoseconds,
  // Since 30 December 1899.
  kSpreadsheetDays,
};

// Of a date such as 01/02/2024.
enum class DateOrder : uint8_t { kAuto, kDayFirst, kMonthFirst, kYearFirst };

// Each is a column's name, its number from 1, or empty to have it guessed.
struct LogColumns {
  std::string user;
  std::string item;
  // "none" reads the log without times.
  std::string time;
  std::string rating;
  std::string event;
  // Never guessed.
  std::string order;
};

struct LogFilter {
  std::optional<double> min_rating;
  // The types of event to keep. Empty keeps all.
  std::vector<std::string> events;
  Thinning thinning;
};

// Where a log is, and how to read it. These are keys of a config's `data` section; Declare, in
// source.cc, says what each means.
struct LogSource {
  std::vector<std::string> paths;
  LogFormat format = LogFormat::kAuto;
  std::string encoding = "auto";
  // Empty to have it detected.
  std::string delimiter;
  Toggle header = Toggle::kAuto;
  LogColumns columns;
  TimeUnit time_unit = TimeUnit::kAuto;
  DateOrder date_order = DateOrder::kAuto;
  std::vector<std::string> missing = {"NA",   "N/A",  "#N/A", "NaN", "nan",
                                      "NULL", "null", "None", "\\N"};
  bool skip_malformed = false;
  bool shuffle_ties = false;
  LogFilter filter;
  std::string cache;

  void Declare(Keys keys);

  // The files that `paths` stand for: a directory or a pattern gives its files in order of name,
  // without the cache.
  absl::StatusOr<std::vector<std::string>> Files() const;
  // For messages, as in "a.csv and 2 more".
  std::string Name() const;
};

// The path that stands for standard input.
inline constexpr const char* kStandardInput = "-";

}  // namespace reel
