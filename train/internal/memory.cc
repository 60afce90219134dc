#include "reel/train/internal/memory.h"

#include <algorithm>
#include <fstream>
#include <functional>
#include <limits>
#include <numeric>

#include <absl/strings/str_format.h>

#include "reel/core/context.h"
#include "reel/core/internal/status.h"

#ifdef REEL_WITH_CUDA
#include "reel/core/internal/cuda_check.h"
#endif

namespace reel::internal {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
constexpr double kMebibyte = 1 << 20;

// What a model's layers have, in units of its width.
struct Layers {
  // Weights, times dim squared.
  double squares = 0;
  // Values that a row keeps for the backward pass, times dim.
  double kept = 4;
  // The most that a row has at one moment beyond those.
  double widest = 4;
};

// A branch from outside counts as the convolution's does, whose kernels are stored unless `fused`.
Layers LayersOf(const ModelConfig& model, bool fused) {
  Layers layers;
  const auto blocks = static_cast<double>(model.blocks);
  const auto ffn = static_cast<double>(model.ffn);
  for (const std::string& name : model.BranchNames()) {
    if (name == "attention" || name == "plain_attention") {
      layers.squares += blocks * 5;
      layers.kept += blocks * 13;
    } else if (name == "ffn" || name == "plain_ffn") {
      layers.squares += blocks * 3 * ffn;
      layers.kept += blocks * (2 + 3 * ffn);
      layers.widest = std::max(layers.widest, 2 * ffn);
    } else {
      const bool generates = name != "filter" && !model.static_conv;
      layers.squares += blocks;
      layers.kept += blocks * (fused && generates ? 4 : 5 + static_cast<double>(model.conv_width));
    }
  }
  return layers;
}

std::string Size(double bytes) {
  const double mebibytes = bytes / kMebibyte;
  return mebibytes < 1024 ? absl::StrFormat("%.0f MiB", mebibytes)
                          : absl::StrFormat("%.1f GiB", mebibytes / 1024);
}

// The number that follows the word `label` in a file, or without one its first.
double NumberIn(const std::string& path, std::string_view label, double otherwise) {
  std::ifstream file(path);
  for (std::string word; !label.empty() && file >> word && word != label;) {
  }
  double number = 0;
  return file >> number ? number : otherwise;
}

// What the kernel can still give, within the limit of a container.
double FreeOnHost() {
  const double machine = 1024 * (NumberIn("/proc/meminfo", "MemAvailable:", kUnlimited) +
                                 NumberIn("/proc/meminfo", "SwapFree:", 0));
  const std::string group = "/sys/fs/cgroup/";
  const double limit = std::min(NumberIn(group + "memory.max", "", kUnlimited),
                                NumberIn(group + "memory/memory.limit_in_bytes", "", kUnlimited));
  const double used = NumberIn(group + "memory.stat", "anon", 0) +
                      NumberIn(group + "memory/memory.stat", "total_rss", 0);
  return std::min(machine, limit - used);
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
  if (Total(parts) <= free) return absl::OkStatus();
  return absl::FailedPreconditionError(Text("the config does not fit ", place, ", where ",
                                            Size(free), " is free. It needs ", Describe(parts)));
}

}  // namespace

MemoryNeed EstimateMemory(const RunConfig& config, int64_t items, const Batcher& batcher,
                          const Ranks& ranks) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const Context& context = Context::Current();
  const bool on_gpu = context.device().is_cuda();
  const bool sampled = config.sampled == Toggle::kOn;
  const double value = real(SizeOf(context.precision()));
  const double dim = real(config.model.dim);
  const double rows = real(batcher.capacity().rows);
  const double table = 4 * real(items) * dim;
  const Layers layers = LayersOf(config.model, context.precision() == DType::kBF16);
  const double weights = 4 * dim * (layers.squares * dim + real(config.model.max_len));

  // Validation holds the items' vectors beside the table. A full softmax adds the table's gradient,
  // two moments, and the vectors' gradient.
  const double table_copies = (sampled ? 1 : 6) + value / 4;
  const double listed = 4 * real(batcher.most_listed()) * dim;
  const double scored = real(sampled ? config.negatives.count : items);
  const double entries = sampled ? real(std::min<int64_t>(config.loss.window(), 24)) : 0;
  const double tiles =
      std::max(64 * 4 * scored, on_gpu ? std::min(rows * scored / 2, 768 * kMebibyte) : 0);
  const double loss =
      tiles + rows * entries * dim * value + listed * (4 + (ranks.joined() ? 2 * ranks.size() : 0));
  const double activations = rows * dim * value * (layers.kept + layers.widest);

  const std::string fewer_items = "lower model.dim, or raise data.filter.k_core";
  const std::string fewer_weights = "lower model.dim, model.blocks or model.ffn";
  // The best weights so far, and while a checkpoint is saved the latest and their moments.
  const double host_copies = ranks.leads() ? 4 : 2;
  return {
      .on_device = {{"the items",
                     sampled ? fewer_items : "set loss.softmax=sampled, " + fewer_items,
                     table * table_copies + (sampled ? 12 * real(items) : 0)},
                    {"the layers' weights", fewer_weights, 4 * weights},
                    {"a batch's activations", "lower train.batch_tokens, model.dim or model.blocks",
                     activations},
                    {"the loss",
                     sampled ? "lower train.batch_tokens, loss.top.window or loss.negatives.count"
                             : "set loss.softmax=sampled",
                     loss}},
      .on_host = {{"copies of the items", fewer_items, table * (sampled ? 2 : host_copies)},
                  {"copies of the weights", fewer_weights, weights * host_copies}}};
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
  std::vector<MemoryPart> on_host = need.on_host;
  if (device.is_cuda()) {
    REEL_RETURN_IF_ERROR(Compare(need.on_device, FreeOnGpu(), Text("on ", device)));
  } else {
    on_host.insert(on_host.end(), need.on_device.begin(), need.on_device.end());
  }
  return Compare(
      on_host, FreeOnHost() / ranks.local_size(),
      ranks.local_size() > 1 ? "in a rank's share of the host's memory" : "in the host's memory");
}

}  // namespace reel::internal
