#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "reel/core/internal/status.h"
#include "reel/data/internal/text_stream.h"

namespace reel::internal {

// The lines of a text file, whichever of LF, CRLF and CR ends them, with any look-ahead. Like a
// stream, it stops at the first fault and keeps it in status().
class LineReader {
 public:
  static constexpr size_t kLongestLine = size_t{16} << 20;

  LineReader(const std::string& path, const std::string& encoding);

  // The line `ahead` lines after the current one, which lasts until it is skipped. Null past the
  // end of the file, or past a fault.
  const std::string* Peek(size_t ahead = 0);
  // Moves on by lines that Peek has returned.
  void Skip(size_t count = 1);

  // Of the current line, from 1.
  int64_t line_number() const { return skipped_ + 1; }
  const absl::Status& status() const { return status_; }
  const TextStream& stream() const { return stream_; }
  // The path, or "standard input".
  const std::string& name() const { return name_; }

  template <typename... Parts>
  absl::Status FaultAt(int64_t line, const Parts&... cause) const {
    return BadInput(name_, ":", line, ": ", cause...);
  }

 private:
  bool ReadLine(std::string& line);
  // Makes unread_ non-empty, unless the file has ended.
  bool Refill();
  bool Stop(std::string_view cause);

  std::string name_;
  TextStream stream_;
  absl::Status status_;
  std::string_view unread_;
  std::deque<std::string> window_;
  int64_t skipped_ = 0;
  bool after_carriage_return_ = false;
};

// Whether a line has nothing but spaces and tabs.
inline bool IsBlank(std::string_view line) {
  return line.find_first_not_of(" \t") == std::string_view::npos;
}

}  // namespace reel::internal
