#include "reel/data/vocabulary.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "reel/core/error.h"

namespace reel {

Vocabulary::Vocabulary(const std::vector<std::string_view>& ids) {
  Require(ids.size() < std::numeric_limits<int32_t>::max(), "Vocabulary", ids.size(),
          " ids are too many");
  Require(std::ranges::adjacent_find(ids, std::greater_equal()) == ids.end(), "Vocabulary",
          "the ids are not distinct and ascending");
  offsets_.reserve(ids.size() + 1);
  for (const std::string_view id : ids) offsets_.push_back(std::ssize(text_.append(id)));
}

std::string_view Vocabulary::operator[](int32_t index) const {
  Require(index >= 0 && index < size(), "Vocabulary", "no id has index ", index, " among ", size());
  return std::string_view(text_).substr(offsets_[index], offsets_[index + 1] - offsets_[index]);
}

std::optional<int32_t> Vocabulary::Find(std::string_view id) const {
  // Searches the offsets, each of which stands for the id that starts there.
  const auto index_of = [&](const int64_t& offset) {
    return static_cast<int32_t>(&offset - offsets_.data());
  };
  const auto found =
      std::partition_point(offsets_.begin(), offsets_.end() - 1,
                           [&](const int64_t& offset) { return (*this)[index_of(offset)] < id; });
  const int32_t index = index_of(*found);
  return index < size() && (*this)[index] == id ? std::optional(index) : std::nullopt;
}

Vocabulary Union(const Vocabulary& a, const Vocabulary& b) {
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
