#include "reel/serve/model_file.h"

#include <algorithm>
#include <functional>
#include <string>

#include "reel/core/internal/stored_file.h"
#include "reel/serve/stored_tables.h"

namespace reel {
namespace {

using internal::BadInput;
using internal::kConfigKey;
using internal::Take;

constexpr internal::FileKind kKind = {"model", kModelFormatVersion};
constexpr const char* kRulesKey = "log_rules";
constexpr const char* kVocabulary = "vocabulary";
constexpr const char* kItemCounts = "vocabulary.counts";
constexpr const char* kTrained = "trained_events";
constexpr int64_t kMarkColumns = 4;

// The part of a run's config that serving needs, under the same keys.
struct ServingConfig {
  ModelConfig model;
  bool exclude_seen = false;
  DType precision = DType::kBF16;

  void Declare(Keys keys) {
    DeclarePrecision(keys, precision);
    keys.Section("data").Add("exclude_seen", exclude_seen, "");
    keys.Section("data").Add("visits", model.visits, "");
    model.Declare(keys.Section("model"));
    model.rank.Declare(keys.Section("rank"));
  }
};

absl::StatusOr<StoredModel> Unpack(TensorFile file) {
  ServingConfig config = {.model = {.repeats = Toggle::kOff}};
  REEL_RETURN_IF_ERROR(ReadMetadata(file, kKind, kConfigKey, ConfigSchema(config)));

  StoredModel model = {
      .config = config.model, .exclude_seen = config.exclude_seen, .precision = config.precision};
  if (file.metadata.contains(kRulesKey))
    REEL_RETURN_IF_ERROR(ReadMetadata(file, kKind, kRulesKey, ConfigSchema(model.rules.emplace())));
  if (model.rules && internal::VersionOf(file) == 1) model.rules->keys.filter.keep_returns = true;
  REEL_RETURN_IF_ERROR(TakeItems(file.tensors, model));
  model.weights = std::move(file.tensors);
  return model;
}

}  // namespace

void DeclarePrecision(Keys keys, DType& precision) {
  keys.Affecting(Affects::kRounding)
      .Choose("precision", precision, {{"bf16", DType::kBF16}, {"f32", DType::kF32}},
              "The number format of activations on a GPU. Weights, and everything on the CPU, are "
              "always f32.");
}

void PutTrained(const TrainedEvents& trained, const std::string& prefix, TensorMap& tensors) {
  if (trained.empty()) return;
  std::vector<int64_t> values;
  for (const auto& [user, events, time, item] : trained.marks())
    values.insert(values.end(),
                  {static_cast<int64_t>(user), events, time, static_cast<int64_t>(item)});
  tensors[prefix + kTrained] =
      Tensor::Of(values, Device::Cpu()).Reshape({std::ssize(trained.marks()), kMarkColumns});
}

absl::StatusOr<TrainedEvents> TakeTrained(TensorMap& tensors, const std::string& prefix) {
  if (!tensors.contains(prefix + kTrained)) return TrainedEvents();
  REEL_ASSIGN_OR_RETURN(const std::vector<int64_t> values,
                        Take<int64_t>(tensors, prefix + kTrained));
  std::vector<TrainedEvents::Mark> marks;
  for (std::span rest = values; !rest.empty(); rest = rest.subspan(kMarkColumns)) {
    if (std::ssize(rest) < kMarkColumns || rest[1] <= 0)
      return BadInput(kTrained, " does not hold a count of events for each user");
    marks.push_back({.user = static_cast<uint64_t>(rest[0]),
                     .events = rest[1],
                     .time = rest[2],
                     .item = static_cast<uint64_t>(rest[3])});
  }
  return TrainedEvents(std::move(marks));
}

void PutItems(const StoredModel& model, TensorMap& tensors) {
  internal::PutIds(model.items, kVocabulary, tensors);
  tensors[kItemCounts] = Tensor::Of(model.item_counts, Device::Cpu());
  PutTrained(model.trained, "", tensors);
  internal::PutFeatures(model.features, model.item_table, tensors);
}

absl::Status TakeItems(TensorMap& tensors, StoredModel& model) {
  REEL_ASSIGN_OR_RETURN(model.items, internal::TakeIds(tensors, kVocabulary));
  REEL_ASSIGN_OR_RETURN(model.item_counts, Take<int64_t>(tensors, kItemCounts));
  if (std::ssize(model.item_counts) != model.items.size())
    return BadInput(model.item_counts.size(), " counts do not match ", model.items.size(),
                    " items");
  REEL_ASSIGN_OR_RETURN(model.trained, TakeTrained(tensors, ""));
  return internal::TakeFeatures(tensors, model.features, model.item_table);
}

absl::StatusOr<StoredModel> WithItems(StoredModel model, const FeatureTable& table) {
  const FeatureSpace& space = model.features.items;
  if (space.empty())
    return BadInput("the model was trained without features of items, so it cannot take new ones");
  if (table.kinds() != space.kinds())
    return BadInput("the model reads ", Describe(space.kinds()), ", but the table has ",
                    table.empty() ? "no features" : Describe(table.kinds()));
  for (int32_t item = 0; item < table.ids().size(); ++item)
    REEL_RETURN_IF_ERROR(space.CheckVectors(table.rows()[item]));
  model.item_table = model.item_table.UpdatedBy(table);
  return model;
}

std::filesystem::path ModelPathOf(const std::filesystem::path& run) {
  std::error_code error;
  return std::filesystem::is_regular_file(run, error) ? run : run / kModelFile;
}

absl::Status WriteModelFile(const std::filesystem::path& path, const StoredModel& model) {
  ServingConfig config = {model.config, model.exclude_seen, model.precision};
  TensorFile file = {.tensors = model.weights,
                     .metadata = {{kConfigKey, ConfigSchema(config).ToYaml()}}};
  if (std::optional<LogRules> rules = model.rules)
    file.metadata[kRulesKey] = ConfigSchema(*rules).ToYaml();
  PutItems(model, file.tensors);
  return WriteStoredFile(path, kKind, std::move(file));
}

absl::StatusOr<StoredModel> ReadModelFile(const std::filesystem::path& path) {
  REEL_ASSIGN_OR_RETURN(TensorFile file, ReadStoredFile(path, kKind));
  return internal::At(path.string(), Unpack(std::move(file)));
}

}  // namespace reel
