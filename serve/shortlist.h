#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reel/data/vocabulary.h"

namespace reel {

// Raw ids. An item on both lists is denied.
struct ItemLists {
  // Without this list every item is allowed; with an empty one, none is.
  std::optional<std::vector<std::string>> allow;
  std::vector<std::string> deny;
};

// The items that may be recommended. Make it once, and use it for many requests.
class Shortlist {
 public:
  // Every item.
  Shortlist() = default;
  // `catalogue` is that of the model that it will be used with.
  Shortlist(const Vocabulary& catalogue, const ItemLists& lists);

  bool has_all() const { return has_all_; }
  // Unless it has all: their indices, ascending.
  const std::vector<int32_t>& items() const { return items_; }
  // An item's place among those.
  std::optional<int32_t> PlaceOf(int32_t item) const;

  // The ids on either list that the catalogue lacks.
  const std::vector<std::string>& unknown() const { return unknown_; }

 private:
  bool has_all_ = true;
  std::vector<int32_t> items_;
  std::vector<std::string> unknown_;
};

}  // namespace reel
