#include "reel/serve/model.h"

#include <algorithm>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/serve/internal/engine.h"

namespace reel {
namespace {

// What loading frees on the host must not stay in the calling thread's cache.
constexpr ContextOptions kUncached = {.threads = 1, .max_cached_bytes = 0};
// CUDA's handle for a different stream on each thread.
constexpr uintptr_t kPerThreadStream = 2;

}  // namespace

absl::StatusOr<Model> Model::Load(const std::filesystem::path& path, const ModelOptions& options) {
  Context host(kUncached);
  const ContextScope scope(host);
  REEL_ASSIGN_OR_RETURN(StoredModel stored, ReadModelFile(path));
  return internal::At(path.string(), From(std::move(stored), options));
}

absl::StatusOr<Model> Model::From(StoredModel stored, const ModelOptions& options) {
  if (const std::string obstacle = options.device.WhyUnavailable(); !obstacle.empty()) {
    return internal::BadInput("cannot use ", options.device, ": ", obstacle);
  }
  REEL_RETURN_IF_ERROR(CheckBranches(stored.config, options.branches));
  if (options.threads < 0 || options.concurrency < 0 || options.max_cached_bytes < 0)
    return internal::BadInput("threads, concurrency and max_cached_bytes cannot be negative");
  if (options.cuda_stream && !options.device.is_cuda())
    return internal::BadInput("a CUDA stream needs a GPU as the device, got ", options.device);
  if (reinterpret_cast<uintptr_t>(options.cuda_stream.value_or(nullptr)) == kPerThreadStream)
    return internal::BadInput("cudaStreamPerThread cannot order the work of several threads");
  Context host(kUncached);
  const ContextScope scope(host);
  auto engine = std::make_shared<internal::Engine>(stored, options);
  REEL_RETURN_IF_ERROR(
      engine->Load(stored.weights, options.exclude_seen.value_or(stored.exclude_seen)));
  return Model(std::move(engine));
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
  return engine_->Recommend({histories}, k, among);
}

std::vector<int32_t> Model::Rank(std::span<const History> histories,
                                 std::span<const int32_t> targets) const {
  return engine_->Rank(histories, targets);
}

std::vector<std::string> Model::CaveatsOn(const Log& log) const {
  std::vector<std::string> caveats;
  if (const int64_t unknown = log.unknown_events(); unknown > 0) {
    caveats.push_back(internal::Text(unknown, " of ", log.events(),
                                     " events have items that the model does not know"));
  }
  if (!log.has_times() && engine_->recommender().uses_times()) {
    caveats.emplace_back(
        "the model was trained with times and this log has none, so its events count as "
        "simultaneous");
  }
  return caveats;
}

MemoryUse Model::memory() const {
  MemoryUse use = {.bytes_in_use = engine_->kept_bytes()};
  engine_->contexts().ForEach([&](const Context& context) {
    use.bytes_in_use += context.bytes_in_use();
    use.bytes_cached += context.bytes_cached();
  });
  return use;
}

void Model::ReleaseCachedMemory() const {
  engine_->contexts().ForEach(&Context::ReleaseCachedMemory);
}

void Model::Synchronize() const {
  engine_->contexts().Run([] { Context::Current().Synchronize(); });
}

const Vocabulary& Model::items() const { return engine_->items(); }
const ModelConfig& Model::config() const { return engine_->recommender().config(); }
bool Model::excludes_seen() const { return engine_->excludes_seen(); }

}  // namespace reel
