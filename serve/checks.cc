#include "reel/serve/checks.h"

#include <algorithm>

#include "reel/core/error.h"
#include "reel/core/internal/finite.h"
#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

// Weights are matched with a model once that is built. This keeps a small file from having a huge
// one built first.
bool CouldFitWeights(const StoredModel& model, const BranchFactories& branches) {
  constexpr double kHarmless = 1 << 22;
  const ModelConfig& config = model.config;
  const auto dim = static_cast<double>(config.dim);
  // A footprint is an estimate.
  double rows = static_cast<double>(model.items.size() + config.max_len) +
                dim * FootprintOf(config, branches, DType::kF32).squares / 2;
  const auto& [items, events, users] = model.features;
  for (const FeatureSpace& space : {items, events, users})
    rows += static_cast<double>(space.tokens() + space.vector_length());
  double stored = 0;
  for (const auto& [name, weight] : model.weights) stored += static_cast<double>(weight.size());
  return rows * dim <= stored + kHarmless &&
         config.blocks * config.BranchNames().size() <= model.weights.size() + 1024;
}

}  // namespace

absl::Status CheckOptions(const ModelOptions& options) {
  // CUDA's handle for a different stream on each thread.
  constexpr uintptr_t kPerThreadStream = 2;
  constexpr int kMostThreads = 1024;
  constexpr int kMostConcurrency = 65536;
  if (const std::string obstacle = options.device.WhyUnavailable(); !obstacle.empty())
    return BadInput("cannot use ", options.device, ": ", obstacle);
  if (options.threads < 0 || options.concurrency < 0 || options.max_cached_bytes < 0)
    return BadInput("threads, concurrency and max_cached_bytes cannot be negative");
  if (options.threads > kMostThreads || options.concurrency > kMostConcurrency)
    return BadInput("threads can be at most ", kMostThreads, ", and concurrency ",
                    kMostConcurrency);
  if (options.cuda_stream && !options.device.is_cuda())
    return BadInput("a CUDA stream needs a GPU as the device, got ", options.device);
  if (reinterpret_cast<uintptr_t>(options.cuda_stream.value_or(nullptr)) == kPerThreadStream)
    return BadInput("cudaStreamPerThread cannot order the work of several threads");
  return absl::OkStatus();
}

absl::Status CheckContents(const StoredModel& stored, const BranchFactories& branches) {
  if (!CouldFitWeights(stored, branches))
    return BadInput("its config describes a far larger model than its weights make");
  if (!stored.item_counts.empty() && std::ssize(stored.item_counts) != stored.items.size()) {
    return BadInput(stored.item_counts.size(), " counts do not match ", stored.items.size(),
                    " items");
  }
  if (stored.item_table.kinds() != stored.features.items.kinds() ||
      (!stored.item_table.empty() && CountMissingIn(stored.catalogue(), stored.items) > 0))
    return BadInput("its table of items does not match its features or its items");
  for (const auto& [name, weight] : stored.weights) {
    if (IsFloat(weight.dtype()) && !HasFiniteSquares(weight))
      return BadInput("the weight ", Quoted(name), " has a value that is NaN, infinite or vast");
  }
  return absl::OkStatus();
}

void RequireItems(std::span<const int32_t> items, const Recommender& model) {
  const int32_t highest = items.empty() ? -1 : std::ranges::max(items);
  Require(highest < model.items().size(), "Model", "item ", highest, " is not among the model's ",
          model.items().size());
}

void RequireHistory(const History& history, const Recommender& model) {
  RequireItems(history.items, model);
  RequireItems(history.also_seen, model);
  RequireSeconds(history.request_time, model);
  const auto require_whole = [&](auto column) {
    Require(column.empty() || column.size() == history.items.size(), "Model", history.size(),
            " items do not match ", column.size(), " times or other values");
  };
  ForEachFurtherColumn(require_whole, history);
  const Details last = history.details.empty() ? 0 : std::ranges::max(history.details);
  Require(last == 0 || (history.detail_terms != nullptr && last < history.detail_terms->size()),
          "Model", "the details ", last, " of an event have no terms");
  const std::span times = history.times;
  if (times.empty()) return;
  RequireSeconds(times.front(), model);
  RequireSeconds(times.back(), model);
  for (size_t i = 1; i < times.size(); ++i) RequireInOrder(times[i - 1], times[i]);
}

std::vector<Term> RequireTerms(const FeatureSpace& space, const Cells& cells) {
  absl::StatusOr<std::vector<Term>> terms = space.Parse(cells);
  Require(terms.ok(), "Model", terms.status().message());
  return *std::move(terms);
}

void RequireSeconds(std::optional<int64_t> time, const Recommender& model) {
  if (!time || !model.uses_times()) return;
  Require(*time >= -kLatestSeconds && *time <= kLatestSeconds, "Model", "the time ", *time,
          " is too large to be in Unix seconds; if it is in milliseconds, divide it by 1000");
}

void RequireInOrder(int64_t first, int64_t second) {
  Require(first <= second, "Model", "events must come oldest first, but one at time ", second,
          " follows one at ", first);
}

}  // namespace reel::internal
