#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reel {

// Raw ids, numbered in the order of their bytes, so that a number says nothing of when or how often
// its id occurs. Ids are text: "7" and "007" differ.
class Vocabulary {
 public:
  Vocabulary() = default;
  // Throws unless `ids` are strictly ascending.
  explicit Vocabulary(const std::vector<std::string_view>& ids);

  int32_t size() const { return static_cast<int32_t>(offsets_.size()) - 1; }
  std::string_view operator[](int32_t index) const;
  std::optional<int32_t> Find(std::string_view id) const;

  // All ids end to end, and where each starts and the last one ends.
  const std::string& text() const { return text_; }
  const std::vector<int64_t>& offsets() const { return offsets_; }

  bool operator==(const Vocabulary&) const = default;

 private:
  std::string text_;
  std::vector<int64_t> offsets_ = {0};
};

// The ids that are in either.
Vocabulary Union(const Vocabulary& a, const Vocabulary& b);

}  // namespace reel
