#include "reel/train/eval/evaluator.h"

#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "reel/core/random.h"
#include "reel/ops/ranking/ranking.h"

namespace reel::internal {
namespace {

template <typename T>
void KeepOnly(std::span<const int64_t> places, std::vector<T>& values) {
  std::vector<T> kept(places.size());
  std::ranges::transform(places, kept.begin(), [&](int64_t place) { return values[place]; });
  values = std::move(kept);
}

HeldOutEvents SampleOf(HeldOutEvents events, int64_t most) {
  const int64_t users = std::ssize(events.users);
  if (most == 0 || users <= most) return events;
  std::vector<int64_t> chosen;
  Random random(0);
  for (int64_t user = 0; user < users; ++user) {
    if (random.Below(users - user) < most - std::ssize(chosen)) chosen.push_back(user);
  }
  KeepOnly(chosen, events.histories);
  KeepOnly(chosen, events.targets);
  KeepOnly(chosen, events.users);
  KeepOnly(chosen, events.ends);

  return events;
}

}  // namespace

std::vector<int32_t> ShareOut(const Ranks& ranks, int64_t users,
                              const std::function<int64_t(int64_t)>& offset_of,
                              const ShareScorer& score) {
  const int64_t first = users * ranks.rank() / ranks.size();
  const int64_t end = users * (ranks.rank() + 1) / ranks.size();
  std::vector<int32_t> all(offset_of(users));
  if (first < end) std::ranges::copy(score(first, end), all.begin() + offset_of(first));
  ranks.Sum(Tensor::Borrow(all.data(), {std::ssize(all)}));
  return all;
}

Evaluator::Evaluator(const Split& split, HeldOut part, int64_t most_users,
                     std::span<const int64_t> cutoffs, Ranks ranks)
    : events_(split.HoldOut(part)),
      population_(std::ssize(events_.users)),
      items_(split.log().items().size()),
      scoring_{.cutoffs = {cutoffs.begin(), cutoffs.end()},
               .horizon = split.rules().horizon,
               .sets = split.rules().has_sets()},
      ranks_(std::move(ranks)) {
  events_ = SampleOf(std::move(events_), most_users);
  for (absl::flat_hash_set<int32_t> listed;
       const std::span<const int32_t> items : events_.targets) {
    std::ranges::copy_if(items, std::back_inserter(wanted_),
                         [&](int32_t item) { return item < 0 || listed.insert(item).second; });
    offsets_.push_back(std::ssize(wanted_));
    listed.clear();
  }
}

Evaluator::Result Evaluator::Score(const Ranker& ranker) const {
  TargetRanks ranks = {.offsets = offsets_};
  ranks.ranks = ShareOut(
      ranks_, ranks.users(), [&](int64_t user) { return offsets_[user]; },
      [&](int64_t first, int64_t end) {
        return scoring_.sets ? FindInLists(ranker, first, end) : RankEach(ranker, first, end);
      });
  return {Summarize(ranks, scoring_), std::move(ranks)};
}

std::vector<int32_t> Evaluator::RankEach(const Ranker& ranker, int64_t first, int64_t end) const {
  const int64_t each = scoring_.horizon;
  std::vector<int32_t> targets((end - first) * each, -1);
  for (int64_t user = first; user < end; ++user)
    std::ranges::copy(WantedBy(user), targets.begin() + (user - first) * each);
  const std::vector<int32_t> padded =
      ranker.Rank(std::span(events_.histories).subspan(first, end - first), targets);
  std::vector<int32_t> ranks;
  for (int64_t user = first; user < end; ++user)
    std::copy_n(padded.begin() + (user - first) * each, WantedBy(user).size(),
                std::back_inserter(ranks));
  return ranks;
}

// A set may have hundreds of items, and one list costs less than a rank for each.
std::vector<int32_t> Evaluator::FindInLists(const Ranker& ranker, int64_t first,
                                            int64_t end) const {
  constexpr int64_t kMostAtOnce = 1 << 22;
  const int64_t k = std::min(std::ranges::max(scoring_.cutoffs), items_);
  std::vector<int32_t> ranks;
  absl::flat_hash_map<int32_t, int32_t> places;
  while (first < end) {
    const int64_t count = std::min(end - first, kMostAtOnce / k + 1);
    for (const std::vector<ScoredIndex>& best :
         ranker.Best(std::span(events_.histories).subspan(first, count), k, {})) {
      places.clear();
      for (const ScoredIndex entry : best) places.emplace(entry.item, places.size() + 1);
      for (const int32_t item : WantedBy(first++))
        ranks.push_back(places.contains(item) ? places.at(item) : kUnranked);
    }
  }
  return ranks;
}

}  // namespace reel::internal
