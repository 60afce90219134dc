#include "reel/data/internal/line_reader.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include <zlib.h>

#include "reel/core/internal/file.h"

namespace reel::internal {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 18;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

}  // namespace

void LineReader::Close::operator()(gzFile_s* file) const { gzclose(file); }

LineReader::LineReader(std::string path) : path_(std::move(path)), buffer_(kBufferBytes) {
  file_.reset(gzopen(path_.c_str(), "rbe"));
  if (file_ == nullptr) status_ = FileError(path_, "open", errno);
  if (Refill() && unread_.starts_with(kByteOrderMark)) unread_.remove_prefix(kByteOrderMark.size());
}

bool LineReader::Next(std::string& line) {
  if (peeked_.empty()) return ReadLine(line);
  line = std::move(peeked_.front());
  peeked_.pop_front();
  return true;
}

std::vector<std::string> LineReader::Peek(size_t count) {
  std::vector<std::string> sample;
  for (std::string line; sample.size() < count && ReadLine(line);) {
    if (line.find_first_not_of(" \t") != std::string::npos) sample.push_back(line);
    peeked_.push_back(line);
  }
  return sample;
}

bool LineReader::ReadLine(std::string& line) {
  line.clear();
  if (std::exchange(after_carriage_return_, false) && Refill() && unread_.front() == '\n') {
    unread_.remove_prefix(1);
  }
  while (Refill()) {
    const auto* end =
        std::ranges::find_if(unread_, [](char c) { return c == '\n' || c == '\r' || c == '\0'; });
    line.append(unread_.begin(), end);
    if (line.size() > kLongestLine)
      return Stop(Text("a line is longer than ", kLongestLine, " bytes"));
    unread_ = {end, unread_.end()};
    if (unread_.empty()) continue;
    if (*end == '\0')
      return Stop("found a zero byte; a log must be text in UTF-8, not UTF-16 or binary");
    after_carriage_return_ = *end == '\r';
    unread_.remove_prefix(1);
    ++lines_read_;
    return true;
  }
  if (!status_.ok() || line.empty()) return false;
  ++lines_read_;
  return true;
}

bool LineReader::Refill() {
  if (!status_.ok()) return false;
  if (!unread_.empty()) return true;
  const int count = gzread(file_.get(), buffer_.data(), kBufferBytes);
  if (count > 0) {
    unread_ = {buffer_.data(), static_cast<size_t>(count)};
    return true;
  }
  const int system_error = errno;
  int error = Z_OK;
  gzerror(file_.get(), &error);
  if (error == Z_OK) return false;
  if (error != Z_ERRNO)
    return Stop(error == Z_BUF_ERROR ? "the gzip file is cut short" : "the gzip file is damaged");
  status_ = FileError(path_, "read", system_error);
  return false;
}

bool LineReader::Stop(std::string_view cause) {
  status_ = FaultAt(lines_read_ + 1, cause);
  return false;
}

}  // namespace reel::internal
