#include "reel/data/internal/line_reader.h"

#include <algorithm>
#include <utility>

#include "reel/data/source.h"

namespace reel::internal {

LineReader::LineReader(const std::string& path, const std::string& encoding)
    : name_(LogSource{{path}}.Name()), stream_(path, encoding) {}

const std::string* LineReader::Peek(size_t ahead) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  for (std::string line; window_.size() <= ahead; line.clear()) {
    if (!ReadLine(line)) return nullptr;
    // Not only on the first line: files that were joined end to end keep theirs.
    if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    if (skipped_ == 0 && window_.empty() && line.find('\0') != std::string::npos) {
      Stop("found a zero byte, so this is binary data and not text");
      return nullptr;
    }
    window_.push_back(std::move(line));
  }
  return &window_[ahead];
}

void LineReader::Skip(size_t count) {
  for (; count > 0; --count, ++skipped_) window_.pop_front();
}

bool LineReader::ReadLine(std::string& line) {
  if (std::exchange(after_carriage_return_, false) && Refill() && unread_.front() == '\n') {
    unread_.remove_prefix(1);
  }
  while (Refill()) {
    const auto* end = std::ranges::find_if(unread_, [](char c) { return c == '\n' || c == '\r'; });
    line.append(unread_.begin(), end);
    if (line.size() > kLongestLine)
      return Stop(Text("the line is longer than the limit of ", kLongestLine, " bytes"));
    unread_ = {end, unread_.end()};
    if (unread_.empty()) continue;
    after_carriage_return_ = *end == '\r';
    unread_.remove_prefix(1);
    return true;
  }
  return status_.ok() && !line.empty();
}

bool LineReader::Refill() {
  if (!status_.ok()) return false;
  if (!unread_.empty()) return true;
  const absl::StatusOr<std::string_view> piece = stream_.Read();
  if (absl::IsDataLoss(piece.status())) return Stop(std::string(piece.status().message()));
  status_ = piece.status();
  unread_ = piece.value_or("");
  return !unread_.empty();
}

bool LineReader::Stop(std::string_view cause) {
  status_ = FaultAt(line_number() + std::ssize(window_), cause);
  return false;
}

}  // namespace reel::internal
