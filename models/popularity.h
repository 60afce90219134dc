#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reel/models/ranker.h"

namespace reel {

// Orders items by how often they occurred, whoever the user is. It is a baseline of every run,
// and the answer for a user of whom nothing is known. A score is a share of the events, and in a
// list the lower index wins a tie.
class Popularity final : public Ranker {
 public:
  struct Options {
    bool exclude_seen = false;
    // Has Rank give an item's place in that list, instead of counting ties against it.
    bool ranks_as_listed = false;
  };

  Popularity(std::vector<int64_t> counts, Options options);

  std::vector<int32_t> Rank(std::span<const History> histories,
                            std::span<const int32_t> targets) const override;
  BestItems Best(std::span<const History> histories, int64_t k, ItemSubset among) const override;

  const std::vector<int64_t>& counts() const { return counts_; }
  float ScoreOf(int32_t item) const {
    return static_cast<float>(static_cast<double>(counts_[item]) / events_);
  }
  // Whether `a` comes first in a list.
  bool Precedes(int32_t a, int32_t b) const {
    return counts_[a] != counts_[b] ? counts_[a] > counts_[b] : a < b;
  }

 private:
  std::vector<int32_t> Commonest(int64_t k, ItemSubset among) const;
  template <typename Test>
  std::vector<int32_t> Excluded(const History& history, const Test& test) const {
    return options_.exclude_seen ? SeenItems(history, test) : std::vector<int32_t>();
  }

  std::vector<int64_t> counts_;
  Options options_;
  double events_;
  std::vector<int32_t> order_;
};

}  // namespace reel
