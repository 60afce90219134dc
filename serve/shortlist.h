#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "reel/data/vocabulary.h"
#include "reel/models/ranker.h"

namespace reel {

// Raw ids. An item on both lists is denied.
struct ItemLists {
  // Without this list every item is allowed; with an empty one, none is.
  std::optional<std::vector<std::string>> allow;
  std::vector<std::string> deny;
};

// The items that may be recommended. Making and using it takes time in proportion to its ids.
class Shortlist {
 public:
  // Every item.
  Shortlist() = default;
  // `catalogue` is that of the model that it is meant for. Any other model gives the right items
  // too, but looks the ids up again at each call.
  Shortlist(Vocabulary catalogue, ItemLists lists);

  // Whether the indices below hold for `catalogue`: it is the one that this was made with, or a
  // copy.
  bool IsFor(const Vocabulary& catalogue) const {
    return (!lists_.allow && lists_.deny.empty()) ||
           catalogue.offsets().data() == catalogue_.offsets().data();
  }
  // The same lists for another catalogue, such as a retrained model's.
  Shortlist For(const Vocabulary& catalogue) const { return {catalogue, lists_}; }

  // Their indices are those of the first, less those of the second, which ascend. Both last as long
  // as this.
  ItemSubset subset() const { return lists_.allow ? ItemSubset{allowed_} : ItemSubset(); }
  std::span<const int32_t> denied() const { return denied_; }

  // The ids on either list that the catalogue lacks.
  const std::vector<std::string>& unknown() const { return unknown_; }

 private:
  // Ascending and distinct. The other ids are added to unknown().
  std::vector<int32_t> LookUp(const std::vector<std::string>& ids);

  // Holding it keeps any other from taking its address.
  Vocabulary catalogue_;
  ItemLists lists_;
  // With an allow list, the denied items are taken out of that instead.
  std::vector<int32_t> allowed_;
  std::vector<int32_t> denied_;
  std::vector<std::string> unknown_;
};

}  // namespace reel
