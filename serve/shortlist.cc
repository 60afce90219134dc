#include "reel/serve/shortlist.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace reel {

Shortlist::Shortlist(Vocabulary catalogue, ItemLists lists)
    : catalogue_(std::move(catalogue)), lists_(std::move(lists)) {
  if (lists_.allow) {
    const std::vector<int32_t> allowed = LookUp(*lists_.allow);
    std::ranges::set_difference(allowed, LookUp(lists_.deny), std::back_inserter(allowed_));
  } else {
    denied_ = LookUp(lists_.deny);
  }
}

std::vector<int32_t> Shortlist::LookUp(const std::vector<std::string>& ids) {
  std::vector<int32_t> items;
  for (const std::string& id : ids) {
    if (const std::optional<int32_t> item = catalogue_.Find(id)) {
      items.push_back(*item);
    } else {
      unknown_.push_back(id);
    }
  }
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
  return items;
}

}  // namespace reel
