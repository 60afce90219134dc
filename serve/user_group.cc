#include "reel/serve/user_group.h"

#include <algorithm>
#include <iterator>

#include <absl/container/flat_hash_map.h>

#include "reel/ops/embedding/embedding.h"

namespace reel::internal {

std::vector<int32_t> UserGroup::Pick(std::span<const int32_t> all, size_t each) const {
  std::vector<int32_t> own;
  for (const size_t user : places)
    std::ranges::copy(all.subspan(user * each, each), std::back_inserter(own));
  return own;
}

Scorer::Queries UserGroup::Among(const QueriesOf& all) const {
  if (!all) return {};
  return [this, &all](int64_t first, int64_t end) {
    return all(std::span(places).subspan(first, end - first));
  };
}

QueriesOf UserGroup::From(Tensor own) const {
  return [this, own = std::move(own)](std::span<const size_t> users) {
    std::vector<int32_t> rows(users.size());
    std::ranges::transform(users, rows.begin(), [&](size_t user) {
      return static_cast<int32_t>(std::ranges::lower_bound(places, user) - places.begin());
    });
    return rows.size() == 1 ? own.Rows(rows[0], rows[0] + 1) : GatherRows(own, Tensor::Of(rows));
  };
}

std::vector<UserGroup> UserGroup::ByList(std::span<const Choice> choices) const {
  // A list is told by its address and its size, which is -1 for all items.
  absl::flat_hash_map<std::pair<const int32_t*, int64_t>, size_t> numbers;
  std::vector<UserGroup> groups;
  for (size_t i = 0; i < places.size(); ++i) {
    const ItemSubset among = choices[places[i]].among;
    const auto [number, is_new] = numbers.try_emplace(
        std::pair(among.listed ? among.listed->data() : nullptr, among.size(-1)), groups.size());
    if (is_new) groups.emplace_back();
    groups[number->second].Add(places[i], histories[i]);
  }
  return groups;
}

UserGroup::Wants UserGroup::WantsAmong(std::span<const Choice> choices) const {
  Wants wants = {.among = choices[places.front()].among};
  for (const size_t user : places) {
    const Choice& choice = choices[user];
    wants.denied.push_back(choice.denied);
    wants.most_k = std::max(wants.most_k, choice.k);
    wants.most_denied = std::max(wants.most_denied, std::ssize(choice.denied));
  }
  return wants;
}

std::pair<UserGroup, UserGroup> KnownAndCold(std::span<const History> all) {
  std::pair<UserGroup, UserGroup> groups;
  for (size_t user = 0; user < all.size(); ++user) {
    const bool known = std::ranges::any_of(all[user].items, [](int32_t item) { return item >= 0; });
    (known ? groups.first : groups.second).Add(user, all[user]);
  }
  return groups;
}

}  // namespace reel::internal
