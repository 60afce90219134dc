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

std::optional<int32_t> Vocabulary::Find(std::string_view id) const {
  // Searches the offsets, each of which stands for the id that starts there.
  const auto index_of = [&](const int64_t& offset) {
    return static_cast<int32_t>(&offset - offsets_->data());
  };
  const auto found =
      std::partition_point(offsets_->begin(), offsets_->end() - 1,
                           [&](const int64_t& offset) { return (*this)[index_of(offset)] < id; });
  const int32_t index = index_of(*found);
  return index < size() && (*this)[index] == id ? std::optional(index) : std::nullopt;
}

bool Vocabulary::operator==(const Vocabulary& other) const {
  return offsets().data() == other.offsets().data() ||
         (text() == other.text() && std::ranges::equal(offsets(), other.offsets()));
}

Vocabulary Union(const Vocabulary& a, const Vocabulary& b) {
  if (b.size() == 0 || a == b) return a;
  std::vector<std::string_view> ids;
  for (const Vocabulary* vocabulary : {&a, &b}) {
    for (int32_t index = 0; index < vocabulary->size(); ++index)
      ids.push_back((*vocabulary)[index]);
  }
  std::ranges::inplace_merge(ids, ids.begin() + a.size());
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  return Vocabulary(ids);
}

}  // namespace reel
