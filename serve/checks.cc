#include "reel/serve/checks.h"

#include <algorithm>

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

absl::Status CheckItems(std::span<const int32_t> items, const Recommender& model) {
  const int32_t highest = items.empty() ? -1 : std::ranges::max(items);
  if (highest < model.items().size()) return absl::OkStatus();
  return BadInput("item ", highest, " is not among the model's ", model.items().size());
}

absl::Status CheckHistory(const History& history, const Recommender& model) {
  REEL_RETURN_IF_ERROR(CheckItems(history.items, model));
  REEL_RETURN_IF_ERROR(CheckItems(history.also_seen, model));
  REEL_RETURN_IF_ERROR(CheckSeconds(history.request_time, model));
  size_t other_size = 0;
  const auto note_size = [&](auto column) {
    if (!column.empty() && column.size() != history.items.size()) other_size = column.size();
  };
  ForEachFurtherColumn(note_size, history);
  if (other_size > 0)
    return BadInput(history.size(), " items do not match ", other_size, " times or other values");
  const Details last = history.details.empty() ? 0 : std::ranges::max(history.details);
  if (last > 0 && (history.detail_terms == nullptr || last >= history.detail_terms->size()))
    return BadInput("the details ", last, " of an event have no terms");
  const std::span times = history.times;
  if (times.empty()) return absl::OkStatus();
  REEL_RETURN_IF_ERROR(CheckSeconds(times.front(), model));
  REEL_RETURN_IF_ERROR(CheckSeconds(times.back(), model));
  const auto early = std::ranges::is_sorted_until(times);
  return early == times.end() ? absl::OkStatus() : CheckInOrder(early[-1], *early);
}

absl::Status CheckSeconds(std::optional<int64_t> time, const Recommender& model) {
  return time && model.uses_times() ? CheckUnixSeconds(*time) : absl::OkStatus();
}

absl::Status CheckInOrder(int64_t first, int64_t second) {
  if (first <= second) return absl::OkStatus();
  return BadInput("events must come oldest first, but one at time ", second, " follows one at ",
                  first);
}

}  // namespace reel::internal
