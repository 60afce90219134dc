#include "reel/serve/model.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/models/recommender.h"
#include "reel/serve/scoring.h"

namespace reel {
namespace {

Recommender MakeRecommender(Context& context, const StoredModel& stored,
                            const BranchFactories& branches) {
  const ContextScope scope(context);
  return {stored.config, stored.items.size(), branches};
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

// Every item with its share of the events, commonest first.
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

struct Model::State {
  State(StoredModel& stored, const ModelOptions& options)
      : context(
            {.device = options.device,
             .precision = PrecisionOn(options.device, options.precision.value_or(stored.precision)),
             .threads = options.threads}),
        recommender(MakeRecommender(context, stored, options.branches)),
        items(std::move(stored.items)),
        popular(ByPopularity(stored.item_counts)),
        exclude_seen(options.exclude_seen.value_or(stored.exclude_seen)) {}

  // Returns `work()`, run under the context by one thread at a time.
  template <typename Work>
  auto Run(const Work& work) {
    const std::scoped_lock lock(mutex);
    const ContextScope scope(context);
    return work();
  }

  std::mutex mutex;
  Context context;
  Recommender recommender;
  Vocabulary items;
  std::vector<ScoredIndex> popular;
  bool exclude_seen;
};

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;
Model::~Model() = default;

absl::StatusOr<Model> Model::Load(const std::filesystem::path& path, const ModelOptions& options) {
  REEL_ASSIGN_OR_RETURN(StoredModel stored, ReadModelFile(path));
  return internal::At(path.string(), From(std::move(stored), options));
}

absl::StatusOr<Model> Model::From(StoredModel stored, const ModelOptions& options) {
  if (const std::string obstacle = options.device.WhyUnavailable(); !obstacle.empty()) {
    return internal::BadInput("cannot use ", options.device, ": ", obstacle);
  }
  REEL_RETURN_IF_ERROR(CheckBranches(stored.config, options.branches));
  auto state = std::make_unique<State>(stored, options);
  REEL_RETURN_IF_ERROR(state->Run([&] { return state->recommender.SetWeights(stored.weights); }));
  return Model(std::move(state));
}

Recommendation Model::Answer(const Request& request, int64_t k, const Shortlist& among) const {
  Require(!request.time || request.times.size() == request.history.size(), "Recommend",
          "the time of a request needs those of the events");
  std::vector<int32_t> indices(request.history.size());
  std::ranges::transform(request.history, indices.begin(),
                         [&](const std::string& id) { return items().Find(id).value_or(-1); });
  const History indexed = {indices, request.times, request.time};
  return RecommendEach({&indexed, 1}, k, among).front();
}

std::vector<Recommendation> Model::RecommendEach(std::span<const History> histories, int64_t k,
                                                 const Shortlist& among) const {
  Require(k > 0, "Recommend", "k must be positive, got ", k);
  const std::vector<std::vector<ScoredIndex>> best = state_->Run([&] {
    return BestAfterHistories(state_->recommender, histories, k, excludes_seen(), among);
  });
  // With a short list this walks the whole catalogue, so it is done only if someone needs it.
  std::vector<ScoredIndex> popular;
  if (std::ranges::any_of(histories, HasNoKnownItem))
    popular = FirstAmong(state_->popular, k, among);

  std::vector<Recommendation> answers(histories.size());
  for (size_t user = 0; user < histories.size(); ++user) {
    Recommendation& answer = answers[user];
    answer.unknown_events = UnknownEvents(histories[user]);
    answer.by_popularity = answer.unknown_events == histories[user].size();
    for (const auto [item, score] : answer.by_popularity ? popular : best[user]) {
      answer.items.push_back({std::string(items()[item]), score});
    }
  }
  return answers;
}

std::vector<int32_t> Model::Rank(std::span<const History> histories,
                                 std::span<const int32_t> targets) const {
  std::vector<int32_t> ranks = state_->Run(
      [&] { return RankAfterHistories(state_->recommender, histories, targets, excludes_seen()); });
  const std::vector<ScoredIndex>& popular = state_->popular;
  for (size_t user = 0; user < histories.size(); ++user) {
    if (targets[user] < 0 || !HasNoKnownItem(histories[user])) continue;
    ranks[user] =
        static_cast<int32_t>(std::ranges::find(popular, targets[user], &ScoredIndex::item) -
                             popular.begin()) +
        1;
  }
  return ranks;
}

std::vector<std::string> Model::CaveatsOn(const Log& log) const {
  std::vector<std::string> caveats;
  if (const int64_t unknown = log.unknown_events(); unknown > 0) {
    caveats.push_back(internal::Text(unknown, " of ", log.events(),
                                     " events have items that the model does not know"));
  }
  if (!log.has_times() && state_->recommender.uses_times()) {
    caveats.emplace_back(
        "the model was trained with times and this log has none, so its events count as "
        "simultaneous");
  }
  return caveats;
}

const Vocabulary& Model::items() const { return state_->items; }
const ModelConfig& Model::config() const { return state_->recommender.config(); }
bool Model::excludes_seen() const { return state_->exclude_seen; }

}  // namespace reel
