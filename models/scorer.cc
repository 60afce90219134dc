#include "reel/models/scorer.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "reel/core/internal/kernel.h"
#include "reel/data/event_packer.h"
#include "reel/models/slabs.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/ops/lists/lists.h"
#include "reel/ops/norm/norm.h"
#include "reel/ops/ranking/ranking.h"

namespace reel {
namespace {

// Lets `top`, whose ids are places in `among`, compete with the lower items in `best`.
void Merge(const TopItems& top, ItemSubset among, int64_t k,
           std::span<std::vector<ScoredIndex>> best) {
  const TopItems host = top.To(Device::Cpu());
  const Matrix<const int32_t> ids(host.ids);
  const Matrix<const float> scores(host.scores);
  for (int64_t user = 0; user < ids.rows; ++user) {
    std::vector<ScoredIndex>& own = best[user];
    const int64_t earlier = std::ssize(own);
    own.reserve(earlier + ids.cols);
    for (int64_t place = 0; place < ids.cols && ids[user][place] >= 0; ++place) {
      const int32_t id = ids[user][place];
      own.push_back({among.listed ? (*among.listed)[id] : id, scores[user][place]});
    }
    std::ranges::inplace_merge(own, own.begin() + earlier, std::greater(), &ScoredIndex::score);
    own.resize(std::min(k, std::ssize(own)));
  }
}

}  // namespace

struct Scorer::Users {
  void ListSeen(std::span<const History> histories) {
    for (const History& history : histories) {
      for (const std::span seen : {history.items, history.also_seen})
        items.insert(items.end(), seen.begin(), seen.end());
      offsets.push_back(std::ssize(items));
    }
  }
  void ListHabits(std::span<const History> histories, const Recommender& model,
                  const ItemEncoder& encoder) {
    std::vector<float> facts;
    for (const History& history : histories) {
      const Habits habits = Habits::Of(history, model.config().pace());
      for (const Habit& habit : habits.all()) items.push_back(habit.item);
      habits.AppendFacts(facts);
      offsets.push_back(std::ssize(items));
    }
    if (items.empty()) return;
    const Jagged ids = {Tensor::Of(items), Segments::FromOffsets(offsets)};
    const Tensor matrix = Tensor::Of(facts).Reshape({std::ssize(items), kHabitFacts});
    amounts =
        (model.RepeatShifts(queries, ids, matrix, encoder) / model.score_scale()).To(DType::kF32);
  }

  // Leaves out each user's `denied` items too.
  void Deny(CandidateLists denied) {
    if (std::ranges::all_of(denied, [](std::span<const int32_t> own) { return own.empty(); }))
      return;
    offsets.resize(denied.size() + 1);
    const std::vector<int32_t> had = std::exchange(items, {});
    const std::vector<int64_t> ends = std::exchange(offsets, {0});
    const std::vector<float> before =
        amounts.defined() ? amounts.ToVector<float>() : std::vector<float>();
    std::vector<float> after;
    for (size_t user = 0; user < denied.size(); ++user) {
      for (int64_t i = ends[user]; i < ends[user + 1]; ++i) {
        if (std::ranges::binary_search(denied[user], had[i])) continue;
        items.push_back(had[i]);
        if (amounts.defined()) after.push_back(before[i]);
      }
      items.insert(items.end(), denied[user].begin(), denied[user].end());
      offsets.push_back(std::ssize(items));
      if (amounts.defined()) after.resize(items.size(), -std::numeric_limits<float>::infinity());
    }
    if (amounts.defined()) amounts = Tensor::Of(after).Reshape({std::ssize(after), 1});
  }

  // The items as places in `among`.
  Jagged Seen(ItemSubset among) const {
    if (items.empty()) return {};
    std::vector<int32_t> places;
    std::vector<int64_t> ends = {0};
    for (size_t user = 1; user < offsets.size(); ++user) {
      for (int64_t i = offsets[user - 1]; i < offsets[user]; ++i) {
        if (const int32_t place = among.PlaceOf(items[i]); place >= 0 || amounts.defined())
          places.push_back(place);
      }
      ends.push_back(std::ssize(places));
    }
    return {Tensor::Of(places), Segments::FromOffsets(ends)};
  }

  // For a single user: the few items that may be among the `k` best.
  std::vector<int32_t> NarrowBy(const TableSketch& sketch, ItemSubset among, int64_t k) {
    using Ids = std::span<const int32_t>;
    const Jagged had = Seen(among);
    std::vector<int32_t> places =
        had.defined() ? had.values().ToVector<int32_t>() : std::vector<int32_t>();
    std::erase(places, -1);
    std::vector<int32_t> few =
        sketch.Contenders(queries.span<const float>(), k, among.listed.value_or(Ids()), places);
    if (amounts.defined()) {
      for (const int32_t place : places)
        few.push_back(among.listed ? (*among.listed)[place] : place);
      SortDistinct(few);
    } else {
      items.clear();  // none of them is left
    }
    return few;
  }

  // Adds any amounts to the `scores` of some candidates, whose lists have these offsets.
  void Shift(std::span<const int32_t> candidates, std::span<const int64_t> ends,
             std::span<float> scores) const {
    if (!amounts.defined()) return;
    const std::vector<float> all = amounts.ToVector<float>();
    for (size_t user = 1; user < offsets.size(); ++user) {
      absl::flat_hash_map<int32_t, float> own;
      for (int64_t i = offsets[user - 1]; i < offsets[user]; ++i) own[items[i]] = all[i];
      for (int64_t i = ends[user - 1]; i < ends[user]; ++i) {
        if (const auto found = own.find(candidates[i]); found != own.end())
          scores[i] += found->second;
      }
    }
  }

  Tensor queries;
  // The items that each has had, if those are left out or shifted, and for shifts the amounts.
  std::vector<int32_t> items;
  std::vector<int64_t> offsets = {0};
  Tensor amounts;
};

Scorer::Scorer(const Recommender& model, const ItemEncoder& items, Options options)
    : model_(model),
      items_(items.Summed()),
      exclude_seen_(options.exclude_seen),
      item_vectors_(items_.RoundedOutputs()) {
  if (options.sketch && !CurrentDevice().is_cuda()) sketch_ = TableSketch::Of(item_vectors_);
}

Tensor Scorer::Encode(std::span<const History> histories) const {
  const int64_t users = std::ssize(histories);
  const int64_t most_rows = MostBatchRows();
  Tensor queries;
  for (int64_t end = 0; end < users;) {
    const int64_t first = end;
    EventPacker packer = model_.NewPacker();
    while (end < users && std::max(packer.rows(), packer.members()) < most_rows)
      packer.AddLatestKnown(histories[end++], model_.config().max_len);
    const Events events = std::move(packer).Pack().To(CurrentDevice());
    Tensor part = model_.Queries(LastRows(model_.Encode(events, items_)));
    if (part.rows() == users) return part;
    if (first == 0) queries = part.EmptyLike({users, part.cols()}, part.dtype());
    queries.Rows(first, end).CopyFrom(part);
  }
  return queries;
}

template <typename Visit>
void Scorer::ForEachBatch(const Queries& queries, std::span<const History> histories,
                          const Visit& visit) const {
  const bool shifts = !exclude_seen_ && model_.config().has_repeats();
  // Each habit takes a row of the term's small network.
  const int64_t most_habits = 32 * MostBatchRows();
  for (int64_t first = 0, end = 0; first < std::ssize(histories); first = end) {
    for (int64_t habits = 0;
         end < std::min(first + MostBatchRows(), std::ssize(histories)) && habits < most_habits;
         ++end)
      habits += shifts ? histories[end].size() : 0;
    const std::span some = histories.subspan(first, end - first);
    Users users = {.queries = queries ? queries(first, end) : Encode(some)};
    if (exclude_seen_) users.ListSeen(some);
    if (shifts) users.ListHabits(some, model_, items_);
    visit(std::move(users), first);
  }
}

std::vector<int32_t> Scorer::Rank(std::span<const History> histories,
                                  std::span<const int32_t> targets) const {
  if (histories.empty()) return {};
  const int64_t each = std::ssize(targets) / std::ssize(histories);
  const Tensor wanted = Tensor::Of(std::vector(targets.begin(), targets.end()))
                            .Reshape({std::ssize(histories), each});
  const Tensor ranks = wanted.EmptyLike();
  ForEachBatch({}, histories, [&](const Users& users, int64_t first) {
    const Jagged seen = users.Seen({});
    const int64_t count = users.queries.rows();
    for (int64_t target = 0; target < each; ++target) {
      const auto part = [&](const Tensor& all) {
        return all.Rows(first, first + count).Columns(target, target + 1);
      };
      const Tensor items = part(wanted).Contiguous().Reshape({count});
      part(ranks).CopyFrom(RankTargets(users.queries, item_vectors_, items, seen, users.amounts)
                               .Reshape({count, 1}));
    }
  });
  return ranks.ToVector<int32_t>();
}

BestItems Scorer::BestFor(const Queries& queries, std::span<const History> histories, int64_t k,
                          ItemSubset among, CandidateLists denied) const {
  BestItems best(histories.size());
  const int64_t items = item_vectors_.rows();
  if (among.size(items) == 0) return best;
  // The sketch is read whole, which a short list does not repay.
  const bool sketches = sketch_ && best.size() == 1 && 16 * among.size(items) > items;
  ForEachBatch(queries, histories, [&](Users users, int64_t first) {
    if (!denied.empty()) users.Deny(denied.subspan(first, users.queries.rows()));
    if (sketches) {
      const std::vector<int32_t> few = users.NarrowBy(*sketch_, among, k);
      Choose(users, item_vectors_, {few}, k, best);
    } else {
      Choose(users, item_vectors_, among, k, std::span(best).subspan(first));
    }
  });
  const auto scale = static_cast<float>(model_.score_scale());
  for (std::vector<ScoredIndex>& own : best) {
    for (ScoredIndex& entry : own) entry.score *= scale;
  }
  return best;
}

BestItems Scorer::Nearest(const Tensor& directions, std::span<const int32_t> items, int64_t k,
                          ItemSubset among, std::span<const int32_t> denied) {
  BestItems best(items.size());
  if (among.size(directions.rows()) == 0) return best;
  for (int64_t first = 0; first < std::ssize(items); first += MostBatchRows()) {
    const std::span some =
        items.subspan(first, std::min(MostBatchRows(), std::ssize(items) - first));
    Users users = {.items = {some.begin(), some.end()}};
    users.queries = CosineNormalize(GatherRows(directions, Tensor::Of(users.items)));
    while (users.offsets.size() <= some.size()) users.offsets.push_back(users.offsets.back() + 1);
    users.Deny(std::vector(some.size(), denied));
    Choose(users, directions, among, k, std::span(best).subspan(first));
  }
  return best;
}

std::vector<float> Scorer::ScoresFor(const Queries& queries, std::span<const History> histories,
                                     CandidateLists candidates) const {
  std::vector<float> all;
  ForEachBatch(queries, histories, [&](const Users& users, int64_t first) {
    std::vector<int32_t> items;
    std::vector<int64_t> ends = {0};
    for (const std::span own : candidates.subspan(first, users.queries.rows())) {
      items.insert(items.end(), own.begin(), own.end());
      ends.push_back(std::ssize(items));
    }
    if (items.empty()) return;
    const Jagged ids = {Tensor::Of(items), Segments::FromOffsets(ends)};
    std::vector<float> scores = ScoreEach(users.queries, item_vectors_, ids).ToVector<float>();
    users.Shift(items, ends, scores);
    for (const float score : scores)
      all.push_back(score * static_cast<float>(model_.score_scale()));
  });
  return all;
}

void Scorer::Choose(const Users& users, const Tensor& table, ItemSubset among, int64_t k,
                    std::span<std::vector<ScoredIndex>> best) {
  const auto enter = [&](const Tensor& vectors, ItemSubset items) {
    Merge(FindTopItems(users.queries, vectors, std::min(k, vectors.rows()), users.Seen(items),
                       users.amounts),
          items, k, best);
  };
  if (!among.listed) {
    enter(table, {});
    return;
  }
  const std::span listed = *among.listed;
  internal::ForEachSlab(std::ssize(listed), table, [&](int64_t begin, int64_t end) {
    const std::span items = listed.subspan(begin, end - begin);
    enter(GatherRows(table, Tensor::Of(std::vector(items.begin(), items.end()))), {items});
  });
}

}  // namespace reel
