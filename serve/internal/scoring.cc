#include "reel/serve/internal/scoring.h"

#include <algorithm>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/ops/ranking/ranking.h"

namespace reel::internal {
namespace {

void RequireValid(const History& history, const Recommender& model) {
  Require(history.times.empty() || history.times.size() == history.items.size(), "History",
          history.items.size(), " items do not match ", history.times.size(), " times");
  const int32_t highest = history.items.empty() ? -1 : std::ranges::max(history.items);
  Require(highest < model.items(), "History", "item ", highest, " is not among the model's ",
          model.items());
}

// How many of its events the model sees.
int64_t WindowOf(const History& history, const Recommender& model) {
  return std::min(std::ranges::count_if(history.items, [](int32_t item) { return item >= 0; }),
                  model.config().max_len);
}

// [users, dim].
Tensor QueriesAfter(std::span<const History> histories, const Recommender& model) {
  std::vector<int32_t> items;
  std::vector<int64_t> times;
  std::vector<int64_t> request_times;
  std::vector<int64_t> lengths;
  for (const History& history : histories) {
    int64_t first = history.size();
    for (int64_t left = lengths.emplace_back(WindowOf(history, model)); left > 0;)
      left -= history.items[--first] >= 0 ? 1 : 0;
    for (int64_t event = first; event < history.size(); ++event) {
      if (history.items[event] < 0) continue;
      items.push_back(history.items[event]);
      times.push_back(history.times.empty() ? 0 : history.times[event]);
    }
    request_times.push_back(
        history.times.empty() ? 0 : history.request_time.value_or(history.times.back()));
  }
  return model.Queries(LastRows(
      model.Encode({Tensor::Of(items), Segments::FromLengths(lengths)},
                   model.uses_times() ? EventTimes{Tensor::Of(times), Tensor::Of(request_times)}
                                      : EventTimes())));
}

// What users [first, end) have seen, by its places in the shortlist.
Jagged SeenBy(const Audience& audience, size_t first, size_t end, const Shortlist& among) {
  std::vector<int32_t> places;
  std::vector<int64_t> offsets = {0};
  const auto add = [&](std::span<const int32_t> items) {
    for (const int32_t item : items) {
      if (item >= 0) places.push_back(among.PlaceOf(item).value_or(-1));
    }
  };
  for (size_t user = first; user < end; ++user) {
    add(audience.histories[user].items);
    if (!audience.earlier.empty()) add(audience.earlier[user]);
    offsets.push_back(std::ssize(places));
  }
  return {Tensor::Of(places), Segments::FromOffsets(offsets)};
}

}  // namespace

Scorer::Scorer(const Recommender& model, Options options)
    : model_(model),
      exclude_seen_(options.exclude_seen),
      item_vectors_(model.ItemVectors().To(Context::Current().precision())) {
  if (options.sketch && !CurrentDevice().is_cuda()) sketch_ = TableSketch::Of(item_vectors_);
}

// Calls `visit(first user, queries, excluded)` for each batch.
template <typename Visit>
void Scorer::ForEachBatch(const Audience& audience, const Shortlist& among,
                          const Visit& visit) const {
  const std::span histories = audience.histories;
  for (size_t end = 0; end < histories.size();) {
    const size_t first = end;
    for (int64_t rows = 0; end < histories.size() && rows < MostBatchRows(); ++end) {
      RequireValid(histories[end], model_);
      rows += audience.queries ? 1 : std::max<int64_t>(WindowOf(histories[end], model_), 1);
    }
    const Tensor queries = audience.queries
                               ? audience.queries(first, end)
                               : QueriesAfter(histories.subspan(first, end - first), model_);
    visit(first, queries, exclude_seen_ ? SeenBy(audience, first, end, among) : Jagged());
  }
}

std::vector<int32_t> Scorer::Rank(std::span<const History> histories,
                                  std::span<const int32_t> targets) const {
  Require(histories.size() == targets.size(), "Rank", histories.size(), " histories do not match ",
          targets.size(), " targets");
  const Tensor wanted = Tensor::Of(std::vector(targets.begin(), targets.end()));
  const Tensor ranks = wanted.EmptyLike();
  ForEachBatch(
      {histories}, Shortlist(), [&](int64_t first, const Tensor& queries, const Jagged& excluded) {
        const int64_t end = first + queries.rows();
        ranks.Rows(first, end)
            .CopyFrom(RankTargets(queries, item_vectors_, wanted.Rows(first, end), excluded));
      });
  return ranks.ToVector<int32_t>();
}

std::vector<std::vector<ScoredIndex>> Scorer::Best(const Audience& audience, int64_t k,
                                                   const Shortlist& among) const {
  std::vector<std::vector<ScoredIndex>> best(audience.histories.size());
  const std::vector<int32_t>& listed = among.items();
  if (!among.has_all() && listed.empty()) return best;
  Require(among.has_all() || listed.back() < model_.items(), "Shortlist",
          "it was made for another model");
  // The sketch is read whole, which a short list does not repay.
  if (sketch_ && best.size() == 1 &&
      (among.has_all() || 16 * std::ssize(listed) > model_.items())) {
    ForEachBatch(audience, among, [&](int64_t, const Tensor& query, const Jagged& excluded) {
      const std::vector<int32_t> few =
          sketch_->Contenders(query.span<const float>(), k, listed,
                              excluded.defined() ? excluded.values().span<const int32_t>()
                                                 : std::span<const int32_t>());
      if (!few.empty()) Choose(query, GatherRows(item_vectors_, Tensor::Of(few)), few, k, {}, best);
    });
    return best;
  }
  const Tensor table =
      among.has_all() ? item_vectors_ : GatherRows(item_vectors_, Tensor::Of(listed));
  ForEachBatch(audience, among, [&](int64_t first, const Tensor& queries, const Jagged& excluded) {
    Choose(queries, table, listed, k, excluded, std::span(best).subspan(first));
  });
  return best;
}

void Scorer::Choose(const Tensor& queries, const Tensor& table, std::span<const int32_t> listed,
                    int64_t k, const Jagged& excluded,
                    std::span<std::vector<ScoredIndex>> best) const {
  k = std::min(k, table.rows());
  const TopItems top = FindTopItems(queries, table, k, excluded).To(Device::Cpu());
  const std::span ids = top.ids.span<const int32_t>();
  const std::span scores = top.scores.span<const float>();
  const auto scale = static_cast<float>(model_.score_scale());
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    if (ids[i] >= 0)
      best[i / k].push_back({listed.empty() ? ids[i] : listed[ids[i]], scale * scores[i]});
  }
}

}  // namespace reel::internal
