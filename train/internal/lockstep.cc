#include "reel/train/internal/lockstep.h"

#include <algorithm>
#include <functional>

#include "reel/core/internal/status.h"
#include "reel/train/internal/resume.h"

namespace reel::internal {
namespace {

absl::Status CheckSame(std::string_view what, const std::string& mine, const Ranks& ranks) {
  const std::vector<std::string> all = ranks.Gather(mine);
  const auto last_alike = std::ranges::adjacent_find(all, std::not_equal_to());
  if (last_alike == all.end()) return absl::OkStatus();
  return BadInput("ranks 0 and ", last_alike - all.begin() + 1, " do not have the same ", what);
}

std::string KeysThatDecideSteps(RunConfig config) {
  std::string text = Text(config.precision, ' ', config.train.eval_every, ' ',
                          config.train.patience, ' ', config.train.init_from.empty());
  for (const auto& [key, value] : ConfigSchema(config).Values()) {
    if (DecidesTraining(key)) text += '\n' + value;
  }
  return text;
}

}  // namespace

absl::Status CheckSameLog(const LogDigest& log, const Ranks& ranks) {
  return CheckSame("log", log.ids + log.histories + log.times, ranks);
}

absl::Status CheckSameSteps(const Checkpoint& state, Device device, const Ranks& ranks) {
  REEL_RETURN_IF_ERROR(CheckSameLog(state.log, ranks));
  REEL_RETURN_IF_ERROR(CheckSame("config", KeysThatDecideSteps(state.config), ranks));
  REEL_RETURN_IF_ERROR(CheckSame("kind of device", device.is_cuda() ? "cuda" : "cpu", ranks));
  REEL_RETURN_IF_ERROR(CheckSame("checkpoint; `output` must be on a file system that they share",
                                 Text(state.position.steps), ranks));
  return CheckSame("model to start from", Text(state.best.items.size()), ranks);
}

}  // namespace reel::internal
