// Numbers and texts laid end to end, as Reel's binary formats have them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace reel::internal {

static_assert(std::endian::native == std::endian::little);

template <typename Number>
std::string BytesOf(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

// Whether stored `offsets` cut so many things into at least one part. A part may be empty.
inline bool Cuts(std::span<const int64_t> offsets, int64_t total) {
  return offsets.size() > 1 && offsets.front() == 0 && offsets.back() == total &&
         std::ranges::is_sorted(offsets);
}

// A text after its size.
inline std::string Sized(std::string_view text) { return BytesOf(text.size()).append(text); }

// Reads numbers and texts back. Once anything is amiss it gives zeros and empty texts.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : left_(bytes) {}

  bool ok() const { return ok_; }
  size_t left() const { return left_.size(); }

  std::string_view Take(size_t count) {
    ok_ = ok_ && count <= left_.size();
    const std::string_view taken = left_.substr(0, ok_ ? count : 0);
    left_.remove_prefix(taken.size());
    return taken;
  }

  template <typename T = int64_t>
  T Number() {
    T number = 0;
    Take(sizeof(number)).copy(reinterpret_cast<char*>(&number), sizeof(number));
    return number;
  }

  // A number from 0 to `most`.
  uint64_t Count(uint64_t most) {
    const auto count = Number<uint64_t>();
    ok_ = ok_ && count <= most;
    return ok_ ? count : 0;
  }

  std::string_view Text() { return Take(Number()); }

 private:
  std::string_view left_;
  bool ok_ = true;
};

}  // namespace reel::internal
