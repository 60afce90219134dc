#include "reel/serve/internal/engine.h"

#include <algorithm>
#include <numeric>
#include <thread>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

int ConcurrencyOf(const ModelOptions& options) {
  if (options.concurrency > 0) return options.concurrency;
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  return options.threads > 0 ? std::max(cores / options.threads, 1) : 1;
}

int64_t UnknownEvents(const History& history) {
  return std::ranges::count_if(history.items, [](int32_t item) { return item < 0; });
}

bool HasNoKnownItem(const History& history) { return UnknownEvents(history) == history.size(); }

std::vector<ScoredIndex> FirstAmong(const std::vector<ScoredIndex>& ranking, int64_t k,
                                    const Shortlist& among) {
  std::vector<ScoredIndex> first;
  for (const ScoredIndex entry : ranking) {
    if (std::ssize(first) == k) break;
    if (among.PlaceOf(entry.item)) first.push_back(entry);
  }
  return first;
}

std::vector<ScoredIndex> ByPopularity(const std::vector<int64_t>& counts) {
  const double total = std::max(std::accumulate(counts.begin(), counts.end(), 0.0), 1.0);
  std::vector<ScoredIndex> items(counts.size());
  for (int32_t item = 0; item < std::ssize(counts); ++item) {
    items[item] = {item, static_cast<float>(static_cast<double>(counts[item]) / total)};
  }
  std::ranges::stable_sort(items, std::greater(),
                           [&](ScoredIndex entry) { return counts[entry.item]; });
  return items;
}

}  // namespace

Engine::Engine(StoredModel& stored, const ModelOptions& options)
    : contexts_(
          {.device = options.device,
           .precision = PrecisionOn(options.device, options.precision.value_or(stored.precision)),
           .threads = options.threads,
           .cuda_stream = options.cuda_stream,
           .max_cached_bytes = options.max_cached_bytes},
          ConcurrencyOf(options)),
      recommender_(contexts_.Run(
          [&] { return Recommender(stored.config, stored.items.size(), options.branches); })),
      items_(std::move(stored.items)),
      popular_(ByPopularity(stored.item_counts)) {}

absl::Status Engine::Load(const TensorMap& weights, bool exclude_seen) {
  return contexts_.Run([&] {
    REEL_RETURN_IF_ERROR(recommender_.SetWeights(weights));
    Context& context = Context::Current();
    for (const Parameter& parameter : recommender_.Parameters()) {
      if (!parameter.is_table) context.Freeze(*parameter.value);
    }
    scorer_ = std::make_unique<Scorer>(
        recommender_, Scorer::Options{.exclude_seen = exclude_seen, .sketch = true});
    context.ReleaseCachedMemory();
    return absl::OkStatus();
  });
}

std::vector<Recommendation> Engine::Recommend(const Audience& audience, int64_t k,
                                              const Shortlist& among) const {
  Require(k > 0, "Recommend", "k must be positive, got ", k);
  const std::vector<std::vector<ScoredIndex>> best =
      contexts_.Run([&] { return scorer_->Best(audience, k, among); });
  const std::span histories = audience.histories;
  // With a short list this walks the whole catalogue, so it is done only if someone needs it.
  std::vector<ScoredIndex> popular;
  if (std::ranges::any_of(histories, HasNoKnownItem)) popular = FirstAmong(popular_, k, among);

  std::vector<Recommendation> answers(histories.size());
  for (size_t user = 0; user < histories.size(); ++user) {
    Recommendation& answer = answers[user];
    answer.unknown_events = UnknownEvents(histories[user]);
    answer.by_popularity = answer.unknown_events == histories[user].size();
    for (const auto [item, score] : answer.by_popularity ? popular : best[user]) {
      answer.items.push_back({std::string(items_[item]), score});
    }
  }
  return answers;
}

std::vector<int32_t> Engine::Rank(std::span<const History> histories,
                                  std::span<const int32_t> targets) const {
  std::vector<int32_t> ranks = contexts_.Run([&] { return scorer_->Rank(histories, targets); });
  for (size_t user = 0; user < histories.size(); ++user) {
    if (targets[user] < 0 || !HasNoKnownItem(histories[user])) continue;
    ranks[user] =
        static_cast<int32_t>(std::ranges::find(popular_, targets[user], &ScoredIndex::item) -
                             popular_.begin()) +
        1;
  }
  return ranks;
}

}  // namespace reel::internal
