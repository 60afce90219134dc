#include "reel/serve/scoring.h"

#include <algorithm>

#include "reel/core/error.h"
#include "reel/ops/ranking/ranking.h"

namespace reel {
namespace {

// Histories laid end to end on the host.
class HistoryBatch {
 public:
  HistoryBatch(const Recommender& model, const Shortlist& among) : model_(model), among_(among) {}

  int64_t users() const { return std::ssize(lengths_); }
  int64_t rows() const { return std::ssize(items_); }

  void Add(const History& history) {
    Require(history.times.empty() || history.times.size() == history.items.size(), "History",
            history.items.size(), " items do not match ", history.times.size(), " times");
    const int64_t known =
        std::ranges::count_if(history.items, [](int32_t item) { return item >= 0; });
    const int64_t length = std::min(known, model_.config().max_len);
    int64_t left = known;
    for (int64_t event = 0; event < history.size(); ++event) {
      const int32_t item = history.items[event];
      if (item < 0) continue;
      Require(item < model_.items(), "History", "item ", item, " is not among the model's ",
              model_.items());
      seen_.push_back(among_.PlaceOf(item).value_or(-1));
      if (left-- > length) continue;
      items_.push_back(item);
      times_.push_back(history.times.empty() ? 0 : history.times[event]);
    }
    request_times_.push_back(
        history.times.empty() ? 0 : history.request_time.value_or(history.times.back()));
    seen_lengths_.push_back(known);
    lengths_.push_back(length);
  }

  // [users, dim].
  Tensor Queries() const {
    const Jagged items(Tensor::Of(items_), Segments::FromLengths(lengths_));
    EventTimes times;
    if (model_.uses_times()) times = {Tensor::Of(times_), Tensor::Of(request_times_)};
    return model_.Queries(LastRows(model_.Encode(items, times)));
  }

  // By their places in the shortlist.
  Jagged Seen() const { return {Tensor::Of(seen_), Segments::FromLengths(seen_lengths_)}; }

 private:
  const Recommender& model_;
  const Shortlist& among_;
  std::vector<int32_t> items_;
  std::vector<int64_t> times_;
  std::vector<int64_t> request_times_;
  std::vector<int64_t> lengths_;
  std::vector<int32_t> seen_;
  std::vector<int64_t> seen_lengths_;
};

// Calls `visit(first user, queries, excluded)` for each batch.
template <typename Visit>
void ForEachBatch(const Recommender& model, std::span<const History> histories, bool exclude_seen,
                  const Shortlist& among, const Visit& visit) {
  // The CPU's batches stay within its cache; a GPU's are large enough to hide their launches.
  const int64_t most_rows = CurrentDevice().is_cuda() ? 65536 : 4096;
  for (size_t next = 0; next < histories.size();) {
    const size_t first = next;
    HistoryBatch batch(model, among);
    while (next < histories.size() && std::max(batch.rows(), batch.users()) < most_rows) {
      batch.Add(histories[next++]);
    }
    visit(first, batch.Queries(), exclude_seen ? batch.Seen() : Jagged());
  }
}

}  // namespace

std::vector<int32_t> RankAfterHistories(const Recommender& model,
                                        std::span<const History> histories,
                                        std::span<const int32_t> targets, bool exclude_seen) {
  Require(histories.size() == targets.size(), "RankAfterHistories", histories.size(),
          " histories do not match ", targets.size(), " targets");
  const Tensor table = model.ItemVectors();
  const Tensor wanted = Tensor::Of(std::vector(targets.begin(), targets.end()));
  const Tensor ranks = wanted.EmptyLike();
  ForEachBatch(model, histories, exclude_seen, Shortlist(),
               [&](int64_t first, const Tensor& queries, const Jagged& excluded) {
                 const int64_t end = first + queries.rows();
                 ranks.Rows(first, end)
                     .CopyFrom(RankTargets(queries, table, wanted.Rows(first, end), excluded));
               });
  return ranks.ToVector<int32_t>();
}

std::vector<std::vector<ScoredIndex>> BestAfterHistories(const Recommender& model,
                                                         std::span<const History> histories,
                                                         int64_t k, bool exclude_seen,
                                                         const Shortlist& among) {
  std::vector<std::vector<ScoredIndex>> best(histories.size());
  const std::vector<int32_t>& listed = among.items();
  if (!among.has_all() && listed.empty()) return best;
  Require(among.has_all() || listed.back() < model.items(), "Shortlist",
          "it was made for another model");
  const Tensor table =
      among.has_all() ? model.ItemVectors() : GatherRows(model.ItemVectors(), Tensor::Of(listed));
  const auto scale = static_cast<float>(model.score_scale());
  k = std::min(k, table.rows());
  ForEachBatch(model, histories, exclude_seen, among,
               [&](int64_t first, const Tensor& queries, const Jagged& excluded) {
                 const TopItems top = FindTopItems(queries, table, k, excluded);
                 const std::vector<int32_t> ids = top.ids.ToVector<int32_t>();
                 const std::vector<float> scores = top.scores.ToVector<float>();
                 for (int64_t i = 0; i < std::ssize(ids); ++i) {
                   if (ids[i] < 0) continue;
                   best[first + i / k].push_back(
                       {among.has_all() ? ids[i] : listed[ids[i]], scale * scores[i]});
                 }
               });
  return best;
}

}  // namespace reel
