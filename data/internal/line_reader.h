#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include <zlib.h>

#include "reel/core/internal/status.h"

namespace reel::internal {

// The lines of a text file, gzipped or not, whichever of LF, CRLF and CR ends them. Like a stream,
// it stops at the first fault and keeps it in status().
class LineReader {
 public:
  static constexpr size_t kLongestLine = size_t{64} << 20;

  explicit LineReader(std::string path);

  // False at the end of the file, or on a fault.
  bool Next(std::string& line);
  // Up to `count` of the coming lines that are not blank. Next still returns them.
  std::vector<std::string> Peek(size_t count);

  const absl::Status& status() const { return status_; }
  // The number, from 1, of the line that Next last returned.
  int64_t line_number() const { return lines_read_ - std::ssize(peeked_); }

  template <typename... Parts>
  absl::Status FaultAt(int64_t line, const Parts&... cause) const {
    return BadInput(path_, ":", line, ": ", cause...);
  }
  template <typename... Parts>
  absl::Status Fault(const Parts&... cause) const {
    return FaultAt(line_number(), cause...);
  }

 private:
  struct Close {
    void operator()(gzFile_s* file) const;
  };

  bool ReadLine(std::string& line);
  // Makes unread_ non-empty, unless the file has ended.
  bool Refill();
  bool Stop(std::string_view cause);

  std::string path_;
  std::unique_ptr<gzFile_s, Close> file_;
  absl::Status status_;
  std::vector<char> buffer_;
  std::string_view unread_;
  std::deque<std::string> peeked_;
  int64_t lines_read_ = 0;
  bool after_carriage_return_ = false;
};

}  // namespace reel::internal
