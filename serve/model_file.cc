#include "reel/serve/model_file.h"

#include <algorithm>
#include <functional>
#include <string>

#include "reel/core/internal/status.h"

namespace reel {
namespace {

using internal::BadInput;

constexpr const char* kVersionKey = "format_version";
constexpr const char* kConfigKey = "config";
constexpr const char* kIdText = "vocabulary.text";
constexpr const char* kIdOffsets = "vocabulary.offsets";
constexpr const char* kItemCounts = "vocabulary.counts";

// The part of a run's config that serving needs, under the same keys.
struct ServingConfig {
  ModelConfig model;
  bool exclude_seen = false;
  DType precision = DType::kBF16;

  void Declare(Keys keys) {
    DeclarePrecision(keys, precision);
    keys.Section("data").Add("exclude_seen", exclude_seen, "");
    model.Declare(keys.Section("model"));
  }
};

// Removes a vector from `tensors`.
template <typename T>
absl::StatusOr<std::vector<T>> Take(TensorMap& tensors, const std::string& name) {
  const auto entry = tensors.extract(name);
  if (entry.empty() || entry.mapped().dtype() != DTypeOf<T>() || entry.mapped().rank() != 1) {
    return BadInput("there is no vector of ", DTypeOf<T>(), " named ", name);
  }
  return entry.mapped().template ToVector<T>();
}

absl::StatusOr<Vocabulary> TakeVocabulary(TensorMap& tensors) {
  REEL_ASSIGN_OR_RETURN(const std::vector<uint8_t> bytes, Take<uint8_t>(tensors, kIdText));
  REEL_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets, Take<int64_t>(tensors, kIdOffsets));
  if (offsets.size() < 2 || offsets.front() != 0 || offsets.back() != std::ssize(bytes) ||
      !std::ranges::is_sorted(offsets)) {
    return BadInput(kIdOffsets, " does not divide ", kIdText, " into ids");
  }
  const std::string text(bytes.begin(), bytes.end());
  std::vector<std::string_view> ids;
  for (size_t i = 1; i < offsets.size(); ++i) {
    ids.push_back(std::string_view(text).substr(offsets[i - 1], offsets[i] - offsets[i - 1]));
  }
  if (std::ranges::adjacent_find(ids, std::greater_equal()) != ids.end()) {
    return BadInput("the item ids are not distinct and ascending");
  }
  return Vocabulary(ids);
}

absl::StatusOr<StoredModel> Unpack(TensorFile file) {
  if (!file.metadata.contains(kVersionKey) || !file.metadata.contains(kConfigKey)) {
    return BadInput("not a Reel model: its metadata lacks ", kVersionKey, " or ", kConfigKey);
  }
  if (const std::string& version = file.metadata[kVersionKey];
      version != std::to_string(kModelFormatVersion)) {
    return BadInput("the model has format version ", internal::Quoted(version),
                    ", and this release of Reel reads version ", kModelFormatVersion);
  }
  ServingConfig config;
  ConfigSchema schema(config);
  REEL_RETURN_IF_ERROR(schema.ReadYaml(file.metadata[kConfigKey], kConfigKey));
  REEL_RETURN_IF_ERROR(schema.Validate());

  StoredModel model = {
      .config = config.model, .exclude_seen = config.exclude_seen, .precision = config.precision};
  REEL_ASSIGN_OR_RETURN(model.items, TakeVocabulary(file.tensors));
  REEL_ASSIGN_OR_RETURN(model.item_counts, Take<int64_t>(file.tensors, kItemCounts));
  if (std::ssize(model.item_counts) != model.items.size()) {
    return BadInput(model.item_counts.size(), " counts do not match ", model.items.size(),
                    " items");
  }
  model.weights = std::move(file.tensors);
  return model;
}

}  // namespace

void DeclarePrecision(Keys keys, DType& precision) {
  keys.Choose("precision", precision, {{"bf16", DType::kBF16}, {"f32", DType::kF32}},
              "Of activations on a GPU. Weights, and everything on the CPU, are always f32.");
}

absl::Status WriteModelFile(const std::filesystem::path& path, const StoredModel& model) {
  ServingConfig config = {model.config, model.exclude_seen, model.precision};
  TensorFile file = {.tensors = model.weights,
                     .metadata = {{kVersionKey, std::to_string(kModelFormatVersion)},
                                  {kConfigKey, ConfigSchema(config).ToYaml()}}};
  const std::string& text = model.items.text();
  file.tensors[kIdText] = Tensor::Of(std::vector<uint8_t>(text.begin(), text.end()), Device::Cpu());
  file.tensors[kIdOffsets] = Tensor::Of(model.items.offsets(), Device::Cpu());
  file.tensors[kItemCounts] = Tensor::Of(model.item_counts, Device::Cpu());
  return WriteSafetensors(path, file);
}

absl::StatusOr<StoredModel> ReadModelFile(const std::filesystem::path& path) {
  REEL_ASSIGN_OR_RETURN(TensorFile file, ReadSafetensors(path));
  absl::StatusOr<StoredModel> model = Unpack(std::move(file));
  if (!model.ok()) return BadInput(path.string(), ": ", model.status().message());
  return model;
}

}  // namespace reel
