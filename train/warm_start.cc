#include "reel/train/warm_start.h"

#include <array>

#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/data/read_log.h"
#include "reel/train/same_run.h"

namespace reel::internal {
namespace {

constexpr const char* kKey = "train.init_from";

constexpr std::array kShapeKeys = {Affects::kShape};

RunConfig WithModel(const ModelConfig& model, RunConfig config) {
  config.model = model;
  config.model.repeats = model.has_repeats() ? Toggle::kOn : Toggle::kOff;
  config.visits = model.visits ? Toggle::kOn : Toggle::kOff;
  return config;
}

// Gives `weights` the head that `model` has now, or none. It is small, and soon learnt.
void ReplaceHead(const Recommender& model, TensorMap& weights) {
  const auto is_of_head = [](const auto& entry) {
    return MatchesName(RankHead::kName, entry.first);
  };
  std::erase_if(weights, is_of_head);
  for (const auto& entry : model.Weights()) {
    if (is_of_head(entry)) weights[entry.first] = entry.second.Clone();
  }
}

}  // namespace

std::filesystem::path PathOf(WhichModel which, const std::filesystem::path& run) {
  return which == WhichModel::kEvaluated && Exists(run / kEvaluatedFile) ? run / kEvaluatedFile
                                                                         : ModelPathOf(run);
}

void RecoverTrainedEvents(const std::filesystem::path& model_file, StoredModel& model) {
  if (!model.trained.empty()) return;
  absl::StatusOr<RunConfig> config = ReadStoredConfig(model_file.parent_path() / kConfigFile);
  if (!config.ok() || std::ranges::count(config->data.paths, kStandardInput) > 0) return;
  config->data.cache.clear();
  const absl::StatusOr<Log> read = ReadLog(config->data);
  if (!read.ok()) return;
  const Log log = read->WithItems(model.items);
  const absl::StatusOr<Split> split = SplitFor(*config, log);
  if (split.ok() && split->TrainingCounts() == model.item_counts)
    model.trained = model.trained.With(log, split->TrainingLengths());
}

absl::StatusOr<StoredModel> ReadWarmStart(const RunConfig& config, WhichModel which) {
  const std::filesystem::path file = PathOf(which, config.train.init_from);
  REEL_ASSIGN_OR_RETURN(StoredModel earlier, At(kKey, ReadModelFile(file)));
  RecoverTrainedEvents(file, earlier);
  return earlier;
}

RunConfig WithShapeOf(const ModelConfig& earlier, RunConfig config) {
  ConfigSchema schema(config);
  const std::map<std::string, std::string> values = schema.Values();
  for (const auto& [key, value] : ValuesThat(kShapeKeys, WithModel(earlier, config))) {
    if (std::erase(config.search.keys, key) > 0 ||
        (values.contains(key) && values.at(key) == "auto"))
      schema.Override(Text(key, "=", value)).IgnoreError();
  }
  return config;
}

absl::Status CheckSameShape(const ModelConfig& earlier, const RunConfig& config) {
  const std::string changes = Changes(WithModel(earlier, config), config, kShapeKeys);
  if (changes.empty()) return absl::OkStatus();
  return BadInput(kKey, ": that model has another shape: ", changes, ". Its run's ", kConfigFile,
                  " has the keys to keep");
}

absl::Status WarmStart(const StoredModel& earlier, const Vocabulary& items, Recommender& model) {
  REEL_ASSIGN_OR_RETURN(TensorMap weights,
                        At(kKey, model.items().Rearranged(earlier.weights, earlier.items.size(),
                                                          IndicesIn(earlier.items, items))));
  REEL_RETURN_IF_ERROR(At(kKey, model.InheritFeatures(earlier.features, weights)));
  if (earlier.config.rank.labels != model.config().rank.labels) ReplaceHead(model, weights);
  return At(kKey, model.SetWeights(weights));
}

}  // namespace reel::internal
