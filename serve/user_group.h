// The users of one call, sorted into those that can be answered together.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "reel/models/scorer.h"

namespace reel::internal {

// [users, dim]: the queries after some of a call's histories, which `users` gives by their places.
using QueriesOf = std::function<Tensor(std::span<const size_t> users)>;

// What one user may get.
struct Choice {
  int64_t k = 0;
  ItemSubset among;
  // Ascending, and empty unless `among` has all items.
  std::span<const int32_t> denied;
};

// Some of the users of a call.
struct UserGroup {
  // The choices of users who have one list.
  struct Wants {
    ItemSubset among;
    std::vector<std::span<const int32_t>> denied;
    int64_t most_k = 0;
    int64_t most_denied = 0;
  };

  void Add(size_t place, const History& history) {
    places.push_back(place);
    histories.push_back(history);
  }

  // Their `each` values among those of all users.
  std::vector<int32_t> Pick(std::span<const int32_t> all, size_t each) const;
  // The reverse.
  template <typename T>
  void PutBack(std::vector<T> own, size_t each, std::vector<T>& all) const {
    for (size_t i = 0; i < own.size(); ++i)
      all[places[i / each] * each + i % each] = std::move(own[i]);
  }

  // `all` for these users, if there are any such queries.
  Scorer::Queries Among(const QueriesOf& all) const;
  // The reverse, from a row for each of them.
  QueriesOf From(Tensor own) const;

  // A group for each list that some of them choose among. `choices` are those of all users.
  std::vector<UserGroup> ByList(std::span<const Choice> choices) const;
  Wants WantsAmong(std::span<const Choice> choices) const;

  // Ascending.
  std::vector<size_t> places;
  std::vector<History> histories;
};

// Those who have a known item, and the rest. Only the first are scored: the others' scores would
// all tie, which is the slowest case of all.
std::pair<UserGroup, UserGroup> KnownAndCold(std::span<const History> all);

}  // namespace reel::internal
