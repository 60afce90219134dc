#pragma once

#include <filesystem>

#include "reel/models/recommender.h"
#include "reel/serve/model_file.h"
#include "reel/train/config.h"

namespace reel::internal {

// A run that was refitted has two.
enum class WhichModel : uint8_t { kEvaluated, kShipped };

// `run` if it is a file, and otherwise that model of the directory.
std::filesystem::path PathOf(WhichModel which, const std::filesystem::path& run);

// A model of format 1 does not record what it was trained on. This works that out from the config
// and the log of its run, if they are still there and are the model's.
void RecoverTrainedEvents(const std::filesystem::path& model_file, StoredModel& model);

// The model that train.init_from names.
absl::StatusOr<StoredModel> ReadWarmStart(const RunConfig& config, WhichModel which);

// `config`, with `earlier`'s shape wherever it leaves that to `auto` or to the search.
RunConfig WithShapeOf(const ModelConfig& earlier, RunConfig config);
// An error unless `config`, which is resolved, then has that shape.
absl::Status CheckSameShape(const ModelConfig& earlier, const RunConfig& config);

// Gives `model`, whose catalogue is `items`, the weights of `earlier`. New items keep their rows.
absl::Status WarmStart(const StoredModel& earlier, const Vocabulary& items, Recommender& model);

}  // namespace reel::internal
