#include "reel/train/memory.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include <absl/strings/str_format.h>

#include "reel/core/context.h"
#include "reel/core/internal/cgroups.h"
#include "reel/core/internal/status.h"
#include "reel/ops/loss/loss.h"

#ifdef REEL_WITH_CUDA
#include "reel/core/internal/cuda_check.h"
#endif

namespace reel::internal {
namespace {

constexpr double kMebibyte = 1 << 20;

double Real(int64_t count) { return static_cast<double>(count); }

// The blocks', and from the last of them to the scores those steps' inputs and gradients.
Footprint LayersOf(const RunConfig& config, const BranchFactories& branches) {
  const ModelConfig& model = config.model;
  const Context& context = Context::Current();
  Footprint layers = FootprintOf(model, branches, context.precision(), config.train.recompute);
  layers.kept += 2 + (model.final_norm ? 2 : 0) + (model.cosine > 0 ? 1 : 0);
  if (context.precision() == DType::kBF16) ++layers.kept;
  return layers;
}

// What stands for the scores of `rows` rows against `items` items; see LinearSoftmaxLoss.
double ScoreBytes(const RunConfig& config, double rows, double items) {
  const bool masks = config.sampled == Toggle::kOn || config.loss.exclude_seen == Toggle::kOn ||
                     config.model.visits || config.model.has_repeats();
  const double bits = masks ? rows * items / 4 : 0;
  if (KeepsScoresOnChip(config.model.dim) && bits <= 512 * kMebibyte)
    return bits + 4 * rows * Real(config.model.dim);
  const int64_t stored =
      BytesOfStoredWeights(std::llround(rows), std::llround(items), config.model.dim);
  if (stored > 0) return Real(stored);
  const double tile = CurrentDevice().is_cuda()
                          ? std::clamp(1024 * items, 8 * kMebibyte, 128 * kMebibyte)
                          : kMebibyte;
  return 4 * std::min(rows * items, std::max(tile, 64 * items));
}

std::string Size(double bytes) {
  const double mebibytes = bytes / kMebibyte;
  return mebibytes < 1024 ? absl::StrFormat("%.0f MiB", mebibytes)
                          : absl::StrFormat("%.1f GiB", mebibytes / 1024);
}

// Of the current one.
double FreeOnGpu() {
  size_t free = 0;
#ifdef REEL_WITH_CUDA
  size_t total = 0;
  Check(cudaMemGetInfo(&free, &total), "reading the device's free memory");
#endif
  return static_cast<double>(free);
}

absl::Status Compare(const std::vector<MemoryPart>& parts, double free, std::string_view place) {
  if (kLeastShareOfEstimate * Total(parts) <= free) return absl::OkStatus();
  return absl::FailedPreconditionError(Text("the config does not fit ", place, ", where ",
                                            Size(free), " is free. It needs ", Describe(parts)));
}

// Some f32 weights, and how many times over a run holds them.
struct Weights {
  double bytes = 0;
  // With their optimizer's state, which for AdamW is a gradient and two moments.
  double lasting = 4;
  // What a step or a validation makes of them.
  double passing = 0;
  // In a checkpoint.
  double saved = 3;
};

double RoundedCopies() { return Context::Current().precision() == DType::kBF16 ? 0.5 : 0; }

// Scoring rows of the item table takes their gradient, and for cosines their vectors and theirs.
double ScoredCopies(const ModelConfig& model) {
  return RoundedCopies() + (model.cosine > 0 ? 3 : 1);
}

Weights TableOf(const RunConfig& config, int64_t items) {
  const double dim = Real(config.model.dim);
  const double bytes = 4 * Real(items) * dim;
  if (config.sampled != Toggle::kOn) return {.bytes = bytes, .passing = ScoredCopies(config.model)};
  // Only validation scores all rows, and in f32 by dot product it reads the table itself.
  const double vectors = RoundedCopies() > 0 || config.model.cosine <= 0 ? RoundedCopies() : 1;
  return {.bytes = bytes, .lasting = 1 + 3 / dim, .passing = vectors, .saved = 1};
}

Weights WeightsOf(const ModelConfig& model, const Footprint& layers) {
  const bool embeds_time = model.time_anchor && model.embeds_time;
  const double positions = Real(model.max_len + (embeds_time ? TimeBuckets().buckets : 0));
  const double dim = Real(model.dim);
  return {.bytes = 4 * dim * (layers.squares * dim + positions), .passing = RoundedCopies()};
}

// Of one activation: a row of the model's width for each row of a batch.
double ActivationBytes(const RunConfig& config, const Batcher& batcher) {
  return Real(batcher.capacity().rows * SizeOf(Context::Current().precision())) *
         Real(config.model.dim);
}

// Of a batch's RowItems and visits, with what the term for repeats makes of each entry.
double ListBytes(const RunConfig& config, const Batcher& batcher) {
  const BatchLoad& room = batcher.room();
  const double members =
      config.model.visits && room.rows > 0 ? Real(room.members) / Real(room.rows) : 0;
  return Real(room.entries) * (config.model.has_repeats() ? 500 : 60) +
         members * ActivationBytes(config, batcher);
}

double LossBytes(const RunConfig& config, int64_t items, const Batcher& batcher,
                 const Ranks& ranks) {
  const double rows = Real(batcher.capacity().rows);
  // Lists take the place of targets.
  const double targets =
      batcher.room().entries > 0 ? 0 : Real(std::min<int64_t>(config.loss.window(), 24));
  // An id and a weight for each target, as they are made and as the loss takes them.
  const double lists = ListBytes(config, batcher) + 16 * rows * targets;
  if (config.sampled != Toggle::kOn) {
    const int64_t heads = config.loss.top_weight > 0 && !config.loss.top_shares_head ? 2 : 1;
    const int64_t scored = heads * batcher.capacity().rows;
    const int64_t blocks = targets > 0 ? BytesOfScoreBlocks(scored, items, config.model.dim) : 0;
    return lists + (blocks > 0 ? Real(blocks) : ScoreBytes(config, Real(scored), Real(items)));
  }
  // The step copies the rows that it lists, and each target of a row has a gradient of its own.
  const double listed = 4 * Real(batcher.most_listed()) * Real(config.model.dim);
  const int64_t batches = ranks.size() * config.train.accumulate;
  const double merged = ranks.joined() || batches > 1 ? 2 * Real(batches) : 0;
  return lists + ScoreBytes(config, rows, Real(config.negatives.count)) +
         listed * (1 + ScoredCopies(config.model) + merged) +
         targets * ActivationBytes(config, batcher);
}

}  // namespace

MemoryNeed EstimateMemory(const RunConfig& config, int64_t items, const Batcher& batcher,
                          const TrainOptions& options) {
  const Footprint layers = LayersOf(config, options.branches);
  const Weights table = TableOf(config, items);
  const Weights weights = WeightsOf(config.model, layers);
  // Candidates go through the same layers, and through some more.
  constexpr double kInHead = 10;
  const double candidates =
      Real(batcher.room().candidates) / Real(std::max<int64_t>(batcher.capacity().rows, 1));
  const double activations =
      ActivationBytes(config, batcher) *
      ((1 + candidates) * (layers.kept + layers.passing) + candidates * kInHead);
  const double loss = LossBytes(config, items, batcher, options.ranks);

  const bool sampled = config.sampled == Toggle::kOn;
  const std::string fewer_items = "lower model.dim, or raise data.filter.k_core";
  const std::string fewer_weights = "lower model.dim, model.blocks or model.ffn";
  MemoryNeed need;
  need.on_device = {
      {"the items", sampled ? fewer_items : "set loss.softmax=sampled, " + fewer_items,
       table.bytes * (table.lasting + table.passing)},
      {"the layers' weights", fewer_weights, weights.bytes * (weights.lasting + weights.passing)},
      {"a batch's activations",
       config.train.recompute
           ? "lower train.batch_tokens or model.dim"
           : "lower train.batch_tokens, model.dim or model.blocks, or set train.recompute=true",
       activations},
      {"the loss",
       sampled ? "lower train.batch_tokens, loss.top.window or loss.negatives.count"
               : "set loss.softmax=sampled",
       loss}};
  // The checkpoint that a run resumes from has taken the room of the copies already.
  if (options.resume != nullptr) return need;

  // The best weights so far, and a checkpoint. On the CPU that reuses what a step has freed.
  const bool on_gpu = CurrentDevice().is_cuda();
  const double checkpoint = table.bytes * table.saved + weights.bytes * weights.saved;
  const double freed = on_gpu ? 0 : table.bytes * table.passing + activations + loss;
  const bool saves = options.on_checkpoint && options.ranks.leads();
  const double fresh = saves ? std::max(1 - freed / checkpoint, 0.0) : 0;
  std::vector<MemoryPart>& host = on_gpu ? need.on_host : need.on_device;
  host.push_back({"copies of the items", fewer_items, table.bytes * (1 + fresh * table.saved)});
  host.push_back(
      {"copies of the weights", fewer_weights, weights.bytes * (1 + fresh * weights.saved)});
  return need;
}

MemoryPart FeaturesOf(const StoredModel& model) {
  const auto& [items, events, users] = model.features;
  const double row = 4 * Real(model.config.dim);
  double bytes = Real(model.items.size()) * Real(8 * items.width() + 4 * items.vector_length());
  for (const FeatureSpace& space : {items, events, users})
    bytes += Weights().lasting * row * Real(space.tokens() + space.vector_length());
  // Validation sums each item's vector.
  bytes += row * Real(model.item_table.ids().size());
  return {"the features", "name fewer in items.features, or lower model.dim", bytes};
}

double Total(const std::vector<MemoryPart>& parts) {
  return std::transform_reduce(parts.begin(), parts.end(), 0.0, std::plus(),
                               std::mem_fn(&MemoryPart::bytes));
}

std::string Describe(std::vector<MemoryPart> parts) {
  const double total = Total(parts);
  std::erase_if(parts, [&](const MemoryPart& part) { return part.bytes < total / 10; });
  std::ranges::stable_sort(parts, std::greater(), &MemoryPart::bytes);
  std::string text = "about " + Size(total);
  for (const MemoryPart& part : parts) {
    text += Text(&part == parts.data() ? ": " : "; ", Size(part.bytes), " for ", part.purpose, " (",
                 part.remedy, ")");
  }
  return text;
}

absl::Status CheckFits(const MemoryNeed& need, const Ranks& ranks) {
  const Device device = CurrentDevice();
  if (device.is_cuda())
    REEL_RETURN_IF_ERROR(Compare(need.on_device, FreeOnGpu(), Text("on ", device)));
  return Compare(
      device.is_cuda() ? need.on_host : need.on_device, Cgroups().FreeMemory() / ranks.local_size(),
      ranks.local_size() > 1 ? "in a rank's share of the host's memory" : "in the host's memory");
}

}  // namespace reel::internal
