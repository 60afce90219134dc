#include "reel/models/classical.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include <absl/container/flat_hash_map.h>

#include "reel/core/internal/threads.h"
#include "reel/ops/ranking/ranking.h"

namespace reel {
namespace {

// Sums for a few items, in the order in which they first came up.
class ItemSums {
 public:
  void Add(int32_t item, float amount) {
    const auto [entry, is_new] = places_.try_emplace(item, sums_.size());
    if (is_new) sums_.push_back({item, 0});
    sums_[entry->second].score += amount;
  }
  // It keeps its memory.
  void Clear() {
    places_.erase(places_.begin(), places_.end());
    sums_.clear();
  }
  // Multiplies them so that the largest is `peak`.
  void ScaleTo(float peak) {
    if (sums_.empty()) return;
    const float factor = peak / std::ranges::max(sums_, {}, &ScoredIndex::score).score;
    for (ScoredIndex& sum : sums_) sum.score *= factor;
  }

  std::span<const ScoredIndex> all() const { return sums_; }
  std::vector<ScoredIndex> Largest(size_t most) const {
    std::vector<ScoredIndex> largest(std::min(most, sums_.size()));
    std::ranges::partial_sort_copy(sums_, largest, [](ScoredIndex a, ScoredIndex b) {
      return a.score != b.score ? a.score > b.score : a.item < b.item;
    });
    return largest;
  }

 private:
  absl::flat_hash_map<int32_t, size_t> places_;
  std::vector<ScoredIndex> sums_;
};

// An even sample of each item's training events.
class Occurrences {
 public:
  struct Place {
    int32_t user;
    int32_t event;
  };

  explicit Occurrences(const Split& split) {
    constexpr int64_t kMost = 2000;
    const std::vector<int64_t> counts = split.TrainingCounts();
    for (const int64_t count : counts) offsets_.push_back(offsets_.back() + std::min(count, kMost));
    places_.resize(offsets_.back());
    std::vector<int64_t> met(counts.size());
    for (int32_t user = 0; user < split.log().users().size(); ++user) {
      for (int32_t event = 0; const int32_t item : split.Training(user).items) {
        if (item >= 0) Of(item)[met[item]++ * std::ssize(Of(item)) / counts[item]] = {user, event};
        ++event;
      }
    }
  }

  std::span<Place> Of(int64_t item) {
    return std::span(places_).subspan(offsets_[item], offsets_[item + 1] - offsets_[item]);
  }

 private:
  std::vector<int64_t> offsets_ = {0};
  std::vector<Place> places_;
};

void CountNeighbours(std::span<const int32_t> items, int64_t event, ItemSums& sums) {
  constexpr int64_t kReach = 10;
  for (int64_t other = std::max<int64_t>(event - kReach, 0);
       other < std::min(event + kReach + 1, std::ssize(items)); ++other) {
    if (other != event && items[other] >= 0)
      sums.Add(items[other], (other > event ? 1 : -0.5F) / static_cast<float>(other - event));
  }
}

}  // namespace

SequentialRules::SequentialRules(const Split& split, int64_t threads) {
  constexpr size_t kMostRules = 50;
  Occurrences occurrences(split);
  const std::vector<int64_t> lengths = split.TrainingLengths();
  std::vector<std::vector<ScoredIndex>> rules(split.log().items().size());
  internal::RunInPieces(
      internal::ThreadsFor(threads), std::ssize(rules), [&](int64_t begin, int64_t end) {
        ItemSums sums;
        for (int64_t item = begin; item < end; ++item, sums.Clear()) {
          for (const auto [user, event] : occurrences.Of(item))
            CountNeighbours(split.log().history(user).items.first(lengths[user]), event, sums);
          float total = 0;
          for (const ScoredIndex sum : sums.all()) total += sum.score;
          rules[item] = sums.Largest(kMostRules);
          for (ScoredIndex& rule : rules[item]) rule.score /= total;
        }
      });
  for (std::vector<ScoredIndex>& own : rules) {
    std::ranges::copy(std::exchange(own, {}), std::back_inserter(rules_));
    offsets_.push_back(std::ssize(rules_));
  }
}

// One thread's working memory.
class Classical::Tally {
 public:
  explicit Tally(const Classical& method) : rules_(method.rules_), options_(method.options_) {}

  std::span<const ScoredIndex> Score(const History& history) {
    // The rules of the items that weigh most stand for those of all.
    constexpr size_t kMostSources = 50;
    // An older event still has a score, and none that is too small for a float.
    constexpr float kLeastWeight = 1e-20F;
    own_.Clear();
    sums_.Clear();
    float weight = 1;
    for (int64_t place = history.size(); place > 0;) {
      place = options_.pace.Before(history, place);
      options_.pace.Read(history, place, step_);
      for (const int32_t item : step_) own_.Add(item, weight);
      weight = std::max(weight * options_.decay, kLeastWeight);
    }
    for (const auto [item, share] : own_.Largest(options_.rules > 0 ? kMostSources : 0)) {
      for (const ScoredIndex rule : rules_.After(item)) sums_.Add(rule.item, share * rule.score);
    }
    sums_.ScaleTo(options_.rules);
    if (options_.frequency == 0) return sums_.all();
    own_.ScaleTo(options_.frequency);
    for (const auto [item, score] : own_.all()) sums_.Add(item, score);
    return sums_.all();
  }

 private:
  const SequentialRules& rules_;
  const Options& options_;
  std::vector<int32_t> step_;
  ItemSums own_;
  ItemSums sums_;
};

Classical::Classical(const SequentialRules& rules, const std::vector<int64_t>& counts)
    : rules_(rules), popularity_(counts, {.exclude_seen = true, .ranks_as_listed = true}) {}

template <typename Visit>
void Classical::ForEachUser(std::span<const History> histories, const Visit& visit) const {
  const int threads = internal::ThreadsFor(options_.threads);
  internal::RunInPieces(threads, std::ssize(histories), [&](int64_t begin, int64_t end) {
    Tally tally(*this);
    std::vector<ScoredIndex> scored;
    for (int64_t user = begin; user < end; ++user, scored.clear()) {
      std::vector<int32_t> taken =
          SeenItems(histories[user], [&](int32_t /*item*/) { return options_.exclude_seen; });
      std::ranges::copy_if(
          tally.Score(histories[user]), std::back_inserter(scored),
          [&](ScoredIndex entry) { return !std::ranges::binary_search(taken, entry.item); });
      for (const ScoredIndex entry : scored) taken.push_back(entry.item);
      visit(user, std::span(scored), History{.also_seen = taken});
    }
  });
}

std::vector<int32_t> Classical::Rank(std::span<const History> histories,
                                     std::span<const int32_t> targets) const {
  std::vector<int32_t> ranks(targets.size());
  ForEachUser(
      histories, [&](size_t user, std::span<const ScoredIndex> scored, const History& others) {
        const size_t each = targets.size() / histories.size();
        for (size_t i = user * each; i < (user + 1) * each; ++i) {
          if (const auto own = std::ranges::find(scored, targets[i], &ScoredIndex::item);
              own != scored.end()) {
            ranks[i] = 1 + static_cast<int32_t>(std::ranges::count_if(
                               scored, [&](ScoredIndex rival) { return Precedes(rival, *own); }));
          } else {
            const int32_t rank = popularity_.Rank({&others, 1}, targets.subspan(i, 1)).front();
            ranks[i] = rank == kUnranked ? rank : rank + static_cast<int32_t>(scored.size());
          }
        }
      });
  return ranks;
}

BestItems Classical::Best(std::span<const History> histories, int64_t k, ItemSubset among) const {
  BestItems best(histories.size());
  ForEachUser(histories, [&](size_t user, std::span<ScoredIndex> scored, const History& others) {
    const auto is_unlisted = [&](ScoredIndex entry) { return among.PlaceOf(entry.item) < 0; };
    scored = scored.first(scored.size() - std::ranges::remove_if(scored, is_unlisted).size());
    std::vector<ScoredIndex>& own = best[user];
    own.resize(std::min(k, std::ssize(scored)));
    std::ranges::partial_sort_copy(scored, own, std::bind_front(&Classical::Precedes, this));
    if (std::ssize(own) == k) return;
    const BestItems rest = popularity_.Best({&others, 1}, k - std::ssize(own), among);
    for (const ScoredIndex entry : rest.front()) own.push_back({entry.item, 0});
  });
  return best;
}

}  // namespace reel
