#include "reel/data/vocabulary.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <utility>

#include "reel/core/error.h"

namespace reel {

Vocabulary::Vocabulary() {
  static constexpr std::array<int64_t, 1> kNoIds = {0};
  offsets_ = {kNoIds, nullptr};
}

Vocabulary::Vocabulary(const std::vector<std::string_view>& ids) {
  Require(ids.size() < std::numeric_limits<int32_t>::max(), "Vocabulary", ids.size(),
          " ids are too many");
  Require(std::ranges::adjacent_find(ids, std::greater_equal()) == ids.end(), "Vocabulary",
          "the ids are not distinct and ascending");
  std::string text;
  std::vector<int64_t> offsets = {0};
  offsets.reserve(ids.size() + 1);
  for (const std::string_view id : ids) offsets.push_back(std::ssize(text.append(id)));
  text_ = SharedArray<char>::Of(std::move(text));
  offsets_ = SharedArray<int64_t>::Of(std::move(offsets));
}

Vocabulary Vocabulary::Unchecked(const SharedArray<char>& text,
                                 const SharedArray<int64_t>& offsets) {
  Vocabulary vocabulary;
  vocabulary.text_ = text;
  vocabulary.offsets_ = offsets;
  return vocabulary;
}

std::string_view Vocabulary::operator[](int32_t index) const {
  Require(index >= 0 && index < size(), "Vocabulary", "no id has index ", index, " among ", size());
  return text().substr(offsets_[index], offsets_[index + 1] - offsets_[index]);
}

int32_t Vocabulary::LowerBound(std::string_view id) const {
  // Searches the offsets, each of which stands for the id that starts there.
  const auto index_of = [&](const int64_t& offset) {
    return static_cast<int32_t>(&offset - offsets_->data());
  };
  return index_of(
      *std::partition_point(offsets_->begin(), offsets_->end() - 1,
                            [&](const int64_t& offset) { return (*this)[index_of(offset)] < id; }));
}

std::optional<int32_t> Vocabulary::Find(std::string_view id) const {
  if (const int32_t index = LowerBound(id); index < size() && (*this)[index] == id) return index;
  const std::string plain(PlainSpelling(id));
  for (const std::string& start : {plain, plain + ".0"}) {
    const int32_t index = LowerBound(start);
    if (index < size() && PlainSpelling((*this)[index]) == plain) return index;
  }
  return std::nullopt;
}

bool Vocabulary::operator==(const Vocabulary& other) const {
  return offsets().data() == other.offsets().data() ||
         (text() == other.text() && std::ranges::equal(offsets(), other.offsets()));
}

std::string_view PlainSpelling(std::string_view id) {
  const size_t point = id.find_last_not_of('0');
  if (!id.ends_with('0') || point == std::string_view::npos || id[point] != '.') return id;
  const std::string_view whole = id.substr(0, point);
  const std::string_view digits = whole.substr(whole.starts_with('-') ? 1 : 0);
  const bool is_integer = !digits.empty() && (digits[0] != '0' || digits.size() == 1) &&
                          digits.find_first_not_of("0123456789") == std::string_view::npos;
  return is_integer ? whole : id;
}

std::vector<int32_t> IndicesIn(const Vocabulary& to, const Vocabulary& from) {
  const auto has_decimals = [](const Vocabulary& ids) {
    return ids.text().find(".0") != std::string_view::npos;
  };
  const bool may_differ = has_decimals(to) || has_decimals(from);
  std::vector<int32_t> indices(from.size(), -1);
  for (int32_t index = 0, other = 0; index < from.size(); ++index) {
    while (other < to.size() && to[other] < from[index]) ++other;
    if (other < to.size() && to[other] == from[index]) {
      indices[index] = other;
    } else if (may_differ) {
      indices[index] = to.Find(from[index]).value_or(-1);
    }
  }
  return indices;
}

int64_t CountMissingIn(const Vocabulary& to, const Vocabulary& from) {
  return std::ranges::count(IndicesIn(to, from), -1);
}

Vocabulary Union(const Vocabulary& a, const Vocabulary& b) {
  if (b.size() == 0 || a == b) return a;
  std::vector<std::string_view> ids;
  ids.reserve(a.size());
  for (int32_t index = 0; index < a.size(); ++index) ids.push_back(a[index]);
  const std::vector<int32_t> in_a = IndicesIn(a, b);
  for (int32_t index = 0; index < b.size(); ++index) {
    if (in_a[index] < 0) ids.push_back(b[index]);
  }
  std::ranges::inplace_merge(ids, ids.begin() + a.size());
  return Vocabulary(ids);
}

}  // namespace reel
