#pragma once

#include <cstdint>
#include <string>

#include <absl/status/statusor.h>

#include "reel/core/config.h"
#include "reel/data/log.h"

namespace reel {

enum class LogFormat : uint8_t { kAuto, kTable, kSequences };

// Each is a column's name, its number from 1, or empty to have it guessed from the header.
struct LogColumns {
  std::string user;
  std::string item;
  // "none" reads the log without times.
  std::string time;
};

// Where a log is, and how to read it. These are keys of a config's `data` section.
struct LogSource {
  std::string path;
  LogFormat format = LogFormat::kAuto;
  Toggle header = Toggle::kAuto;
  LogColumns columns;

  void Declare(Keys keys);
};

// Reads a delimited table with an event a row, or lines of `user item item ...`, either of them
// gzipped or not. Anything that it cannot read is an error with the file, the line and the cause.
absl::StatusOr<Log> ReadLog(const LogSource& source);

}  // namespace reel
