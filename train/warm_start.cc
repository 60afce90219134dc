#include "reel/train/warm_start.h"

#include <array>

#include "reel/core/internal/status.h"
#include "reel/train/same_run.h"

namespace reel::internal {
namespace {

constexpr const char* kKey = "train.init_from";

}  // namespace

absl::StatusOr<StoredModel> ReadWarmStart(const RunConfig& config) {
  REEL_ASSIGN_OR_RETURN(StoredModel earlier,
                        At(kKey, ReadModelFile(ModelPathOf(config.train.init_from))));
  RunConfig before = config;
  before.model = earlier.config;
  const std::string changes = Changes(before, config, std::array{Affects::kShape});
  if (changes.empty()) return earlier;
  return BadInput(kKey, ": that model has another shape: ", changes, ". Its run's ", kConfigFile,
                  " has the keys to keep");
}

absl::Status WarmStart(const StoredModel& earlier, const Vocabulary& items, Recommender& model) {
  REEL_ASSIGN_OR_RETURN(const TensorMap weights,
                        At(kKey, model.items().Rearranged(earlier.weights, earlier.items.size(),
                                                          IndicesIn(earlier.items, items))));
  return At(kKey, model.SetWeights(weights));
}

}  // namespace reel::internal
