#include "reel/serve/engine.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/core/internal/tape_hooks.h"
#include "reel/core/internal/threads.h"
#include "reel/models/label_scorer.h"

namespace reel::internal {
namespace {

int ConcurrencyOf(const ModelOptions& options) {
  if (options.concurrency > 0) return options.concurrency;
  return options.threads > 0 ? std::max(UsableCores() / options.threads, 1) : 1;
}

std::vector<int64_t> CountsInCatalogue(const StoredModel& stored) {
  if (stored.item_table.empty()) return stored.item_counts;
  std::vector<int64_t> counts;
  for (const int32_t row : IndicesIn(stored.items, stored.catalogue()))
    counts.push_back(row < 0 ? 0 : stored.item_counts[row]);
  return counts;
}

// Some of the users of a call.
struct Group {
  // Their `each` values among those of all users.
  std::vector<int32_t> Pick(std::span<const int32_t> all, size_t each) const {
    std::vector<int32_t> own;
    for (const size_t user : places)
      std::ranges::copy(all.subspan(user * each, each), std::back_inserter(own));
    return own;
  }
  // The reverse.
  template <typename T>
  void PutBack(std::vector<T> own, size_t each, std::vector<T>& all) const {
    for (size_t i = 0; i < own.size(); ++i)
      all[places[i / each] * each + i % each] = std::move(own[i]);
  }

  // `all` for these users, if there are any such queries.
  Scorer::Queries Among(const QueriesOf& all) const {
    if (!all) return {};
    return [this, &all](int64_t first, int64_t end) {
      return all(std::span(places).subspan(first, end - first));
    };
  }

  std::vector<size_t> places;
  std::vector<History> histories;
};

// Those who have a known item, and the rest. Only the first are scored: the others' scores would
// all tie, which is the slowest case of all.
std::pair<Group, Group> KnownAndCold(std::span<const History> all) {
  std::pair<Group, Group> groups;
  for (size_t user = 0; user < all.size(); ++user) {
    const bool known = std::ranges::any_of(all[user].items, [](int32_t item) { return item >= 0; });
    Group& group = known ? groups.first : groups.second;
    group.places.push_back(user);
    group.histories.push_back(all[user]);
  }
  return groups;
}

}  // namespace

Engine::Engine(const StoredModel& stored, const ModelOptions& options)
    : contexts_(
          {.device = options.device,
           .precision = PrecisionOn(options.device, options.precision.value_or(stored.precision)),
           .threads = options.threads,
           .cuda_stream = options.cuda_stream,
           .max_cached_bytes = options.max_cached_bytes},
          ConcurrencyOf(options)),
      // With a single item until it is loaded, so that no large table is drawn.
      recommender_(contexts_.Run(
          [&] { return Recommender(stored.config, 1, options.branches, stored.features); })),
      items_(stored.catalogue()),
      exclude_seen_(options.exclude_seen.value_or(stored.exclude_seen)),
      popularity_(CountsInCatalogue(stored),
                  {.exclude_seen = exclude_seen_, .ranks_as_listed = true}) {}

absl::Status Engine::Load(const StoredModel& stored) {
  return contexts_.Run([&] {
    ItemEncoder& items = recommender_.items();
    const bool keeps = items.MakeRoomFor(stored.weights, stored.items.size());
    REEL_RETURN_IF_ERROR(recommender_.SetWeights(stored.weights));
    if (!stored.item_table.empty()) {
      // From here on, features of items cost nothing.
      items = items.Catalogue(stored.items, stored.item_table);
      for (int32_t item = 0; const int32_t row : IndicesIn(stored.items, items_)) {
        if (row < 0) new_items_.push_back(item);
        ++item;
      }
    } else if (keeps) {
      kept_bytes_ = items.table().bytes();
    }
    for (const Parameter& parameter : recommender_.Parameters()) {
      if (!parameter.is_table && !parameter.frozen) Freeze(*parameter.value);
    }
    scorer_ = std::make_unique<Scorer>(
        recommender_, Scorer::Options{.exclude_seen = exclude_seen_, .sketch = true});
    Context::Current().ReleaseCachedMemory();
    return absl::OkStatus();
  });
}

const ItemIndices& Engine::Indices() const {
  const ForkGuard::Call call(contexts_.forks());
  const std::scoped_lock lock(indices_mutex_);
  if (indices_.empty()) {
    indices_.reserve(items_.size());
    for (int32_t item = 0; item < items_.size(); ++item) indices_.emplace(items_[item], item);
  }
  return indices_;
}

std::vector<int32_t> Engine::IndicesOf(std::span<const std::string> ids) const {
  const ItemIndices& indices = Indices();
  std::vector<int32_t> found(ids.size());
  std::ranges::transform(ids, found.begin(),
                         [&](const std::string& id) { return IndexOf(id, indices); });
  return found;
}

std::vector<Recommendation> Engine::Recommend(std::span<const History> histories, int64_t k,
                                              const Shortlist& among,
                                              const QueriesOf& queries) const {
  Require(k > 0, "Recommend", "k must be positive, got ", k);
  if (!among.IsFor(items_)) return Recommend(histories, k, among.For(items_), queries);

  const BestItems best = BestFor(queries, histories, k, among.subset());
  std::vector<Recommendation> answers(histories.size());
  for (size_t user = 0; user < histories.size(); ++user) {
    Recommendation& answer = answers[user];
    answer.unknown_events = histories[user].unknown_events();
    answer.by_popularity = answer.unknown_events == histories[user].size();
    for (const auto [item, score] : best[user])
      answer.items.push_back({std::string(items_[item]), score});
  }
  return answers;
}

std::vector<Scores> Engine::Score(std::span<const History> histories, CandidateLists candidates,
                                  const QueriesOf& queries, const ChancesOf& chances) const {
  const bool has_labels = recommender_.has_labels();
  const auto predict = [&] {
    return chances ? chances()
                   : PredictLabels(recommender_, recommender_.items(), histories, candidates);
  };
  const std::vector<float> all =
      has_labels ? contexts_.Run(predict) : NextItemScores(histories, candidates, queries);
  const std::vector<std::string> columns = ScoreColumns();

  std::vector<Scores> answers(histories.size(), {.columns = columns});
  auto next = all.begin();
  for (size_t user = 0; user < histories.size(); ++user) {
    Scores& answer = answers[user];
    answer.unknown_events = histories[user].unknown_events();
    answer.by_popularity = !has_labels && answer.unknown_events == histories[user].size();
    const auto first =
        std::exchange(next, next + std::ssize(candidates[user]) * std::ssize(columns));
    answer.values.assign(first, next);
    for (auto row = answer.values.begin(); const int32_t item : candidates[user]) {
      if (item < 0) std::fill_n(row, columns.size(), std::numeric_limits<float>::quiet_NaN());
      row += std::ssize(columns);
    }
  }
  return answers;
}

std::vector<float> Engine::NextItemScores(std::span<const History> histories,
                                          CandidateLists candidates,
                                          const QueriesOf& queries) const {
  const Group known = KnownAndCold(histories).first;
  std::vector<std::span<const int32_t>> lists(known.places.size());
  std::ranges::transform(known.places, lists.begin(),
                         [&](size_t user) { return candidates[user]; });
  const std::vector<float> scored = contexts_.Run(
      [&] { return scorer_->ScoresFor(known.Among(queries), known.histories, lists); });
  std::vector<float> all;
  for (size_t user = 0, next = 0; user < histories.size(); ++user) {
    const bool is_known = std::ranges::binary_search(known.places, user);
    for (const int32_t item : candidates[user])
      all.push_back(is_known ? scored[next++] : popularity_.ScoreOf(std::max(item, 0)));
  }
  return all;
}

std::vector<int32_t> Engine::Rank(std::span<const History> histories,
                                  std::span<const int32_t> targets) const {
  if (histories.empty()) return {};
  const size_t each = targets.size() / histories.size();
  const auto [known, cold] = KnownAndCold(histories);
  std::vector<int32_t> ranks(targets.size());
  contexts_.Run([&] {
    known.PutBack(scorer_->Rank(known.histories, known.Pick(targets, each)), each, ranks);
  });
  cold.PutBack(popularity_.Rank(cold.histories, cold.Pick(targets, each)), each, ranks);
  return ranks;
}

BestItems Engine::BestFor(const QueriesOf& queries, std::span<const History> histories, int64_t k,
                          ItemSubset among) const {
  const auto [known, cold] = KnownAndCold(histories);
  BestItems best(histories.size());
  contexts_.Run([&] {
    known.PutBack(scorer_->BestFor(known.Among(queries), known.histories, k, among), 1, best);
  });
  for (const size_t user : known.places) {
    if (best[user].empty()) RequireNoneLeft(histories[user], among);
  }
  if (!cold.places.empty()) cold.PutBack(popularity_.Best(cold.histories, k, among), 1, best);
  return best;
}

void Engine::RequireNoneLeft(const History& history, ItemSubset among) const {
  const auto is_listed = [&](int32_t item) { return among.PlaceOf(item) >= 0; };
  const int64_t excluded = exclude_seen_ ? std::ssize(SeenItems(history, is_listed)) : 0;
  Require(excluded == among.size(items_.size()), "Recommend", "the model's scores are not finite");
}

}  // namespace reel::internal
