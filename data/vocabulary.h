#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reel/data/shared_array.h"

namespace reel {

// Raw ids, numbered in the order of their bytes, so that a number says nothing of when or how often
// its id occurs. Ids are text, so "7" and "007" differ, but "7.0" is another spelling of "7".
// Copies share their storage.
class Vocabulary {
 public:
  Vocabulary();
  // Throws unless `ids` are strictly ascending.
  explicit Vocabulary(const std::vector<std::string_view>& ids);
  // From what text() and offsets() give, which is taken on trust.
  static Vocabulary Unchecked(const SharedArray<char>& text, const SharedArray<int64_t>& offsets);

  int32_t size() const { return static_cast<int32_t>(offsets_->size()) - 1; }
  std::string_view operator[](int32_t index) const;
  // Of `id` as it is spelled, or else of another spelling.
  std::optional<int32_t> Find(std::string_view id) const;

  // All ids end to end, and where each starts and the last one ends.
  std::string_view text() const { return {text_->data(), text_->size()}; }
  std::span<const int64_t> offsets() const { return *offsets_; }

  bool operator==(const Vocabulary& other) const;

 private:
  // The first index whose id is not below `id`.
  int32_t LowerBound(std::string_view id) const;

  SharedArray<char> text_;
  SharedArray<int64_t> offsets_;
};

// The items or the users to look for in a file. They come back as they are spelled here.
struct KnownIds {
  Vocabulary ids;
  // What their log called their column, if anything.
  std::string column;
};

// "17" for "17.0", which a column of floating-point numbers makes of it. Any other id is its own.
std::string_view PlainSpelling(std::string_view id);

// The index in `to` of each id of `from`, or -1.
std::vector<int32_t> IndicesIn(const Vocabulary& to, const Vocabulary& from);

// How many of those are -1.
int64_t CountMissingIn(const Vocabulary& to, const Vocabulary& from);

// The ids that are in either, as `a` spells them.
Vocabulary Union(const Vocabulary& a, const Vocabulary& b);

}  // namespace reel
