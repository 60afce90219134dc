#include "reel/serve/internal/engine.h"

#include <algorithm>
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

// Whether `tensor` is the only way to its memory.
bool IsUnshared(const Tensor& tensor) {
  return tensor.storage().use_count() == 1 && tensor.storage()->memory.use_count() == 1;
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
      // With a single item until it is loaded, so that no large table is drawn.
      recommender_(contexts_.Run([&] { return Recommender(stored.config, 1, options.branches); })),
      items_(std::move(stored.items)),
      popularity_(std::move(stored.item_counts)) {}

void Engine::MakeRoomForTable(const TensorMap& weights) {
  const std::vector<Parameter> parameters = recommender_.Parameters();
  const Parameter& table =
      *std::ranges::find(parameters, &recommender_.item_table(), &Parameter::value);
  const Shape shape = table.value->shape().WithRows(items_.size());
  if (const auto found = weights.find(table.name); found != weights.end()) {
    const Tensor& given = found->second;
    if (given.shape() == shape && given.dtype() == DType::kF32 && given.contiguous() &&
        given.device() == Device::Cpu() && CurrentDevice() == Device::Cpu() && IsUnshared(given)) {
      *table.value = given;
      kept_bytes_ = given.bytes();
      return;
    }
  }
  *table.value = Tensor::Empty(shape, DType::kF32);
}

absl::Status Engine::Load(const TensorMap& weights, bool exclude_seen) {
  return contexts_.Run([&] {
    MakeRoomForTable(weights);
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

const ItemIndices& Engine::Indices() const {
  const std::scoped_lock lock(indices_mutex_);
  if (indices_.empty()) {
    indices_.reserve(items_.size());
    for (int32_t item = 0; item < items_.size(); ++item) indices_.emplace(items_[item], item);
  }
  return indices_;
}

std::vector<Recommendation> Engine::Recommend(const Audience& audience, int64_t k,
                                              const Shortlist& among) const {
  Require(k > 0, "Recommend", "k must be positive, got ", k);
  const std::vector<std::vector<ScoredIndex>> best =
      contexts_.Run([&] { return scorer_->Best(audience, k, among); });
  const std::span histories = audience.histories;
  std::vector<ScoredIndex> popular;
  if (std::ranges::any_of(histories, HasNoKnownItem)) popular = popularity_.Best(k, among);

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
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i] >= 0 && HasNoKnownItem(histories[i / (targets.size() / histories.size())]))
      ranks[i] = popularity_.RankOf(targets[i]);
  }
  return ranks;
}

}  // namespace reel::internal
