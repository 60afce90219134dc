// Candidates for a ranking head, laid among the events that they follow.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reel/data/events.h"

namespace reel {

// The candidates of some Events, with a row for each in the order in which they were given.
struct Slate {
  bool defined() const { return items.defined(); }

  // i32, with a sequence for each of the events'. A spare row has -1, here and below.
  Jagged items;
  // i32: the row of the event before it, or -1 if there is none.
  Tensor previous;

  // The rows of both, with the candidates for targets. It has items and times, and no features.
  Events merged;
  // i32: where each of those is among the rows of the events and then of the candidates, and the
  // reverse, as MoveRows takes them.
  Tensor sources;
  Tensor places;
};

template <typename Visit>
void ForEachTensor(const Visit& visit, Slate& slate) {
  visit(slate.items);
  for (Tensor* tensor : {&slate.previous, &slate.sources, &slate.places}) visit(*tensor);
  visit(slate.merged);
}

class SlatePacker {
 public:
  // A candidate has the time of the event before it, or if it `knows_request` that of the next.
  explicit SlatePacker(bool knows_request) : knows_request_(knows_request) {}

  // Adds a candidate to the current sequence, after so many of its rows.
  void Add(int32_t item, int64_t after) {
    items_.push_back(item);
    positions_.push_back(static_cast<int32_t>(after));
  }
  void EndSequence() { offsets_.push_back(size()); }
  int64_t size() const { return std::ssize(items_); }

  // `events` are on the CPU, as the result is. It has room for `room` candidates. Say `at_ends` if
  // each follows all the rows of its sequence.
  Slate Pack(const Events& events, bool at_ends, std::optional<int64_t> room = std::nullopt) &&;

 private:
  bool knows_request_;
  std::vector<int32_t> items_;
  std::vector<int32_t> positions_;
  std::vector<int64_t> offsets_ = {0};
};

}  // namespace reel
