#include "reel/serve/shortlist.h"

#include <algorithm>

namespace reel {

Shortlist::Shortlist(const Vocabulary& catalogue, const ItemLists& lists)
    : has_all_(!lists.allow && lists.deny.empty()) {
  if (has_all_) return;
  std::vector<bool> listed(catalogue.size(), !lists.allow);
  const auto mark = [&](const std::vector<std::string>& ids, bool allowed) {
    for (const std::string& id : ids) {
      if (const std::optional<int32_t> item = catalogue.Find(id)) {
        listed[*item] = allowed;
      } else {
        unknown_.push_back(id);
      }
    }
  };
  if (lists.allow) mark(*lists.allow, true);
  mark(lists.deny, false);
  for (int32_t item = 0; item < catalogue.size(); ++item) {
    if (listed[item]) items_.push_back(item);
  }
}

std::optional<int32_t> Shortlist::PlaceOf(int32_t item) const {
  if (has_all_) return item;
  const auto found = std::ranges::lower_bound(items_, item);
  if (found == items_.end() || *found != item) return std::nullopt;
  return static_cast<int32_t>(found - items_.begin());
}

}  // namespace reel
