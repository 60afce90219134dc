#include "reel/train/same_run.h"

#include <algorithm>
#include <functional>
#include <utility>

#include <absl/strings/str_format.h>

#include "reel/core/internal/status.h"
#include "reel/core/random.h"

namespace reel::internal {
namespace {

// Empty if there is none.
std::string Difference(const LogDigest& before, const LogDigest& now) {
  const auto counts = [](const LogDigest& log) {
    return Text(log.events, " events, ", log.users, " users and ", log.items, " items");
  };
  if (counts(before) != counts(now))
    return Text("it had ", counts(before), ", and now has ", counts(now));
  if (before.ids != now.ids) return "it has other ids";
  if (before.histories != now.histories) return "its users have other items, or in another order";
  if (before.times != now.times) return "its events have other times";
  return before.features != now.features ? "its items, events or users have other features" : "";
}

absl::Status CheckSame(std::string_view what, const std::string& mine, const Ranks& ranks) {
  const std::vector<std::string> all = ranks.Gather(mine);
  const auto last_alike = std::ranges::adjacent_find(all, std::not_equal_to());
  if (last_alike == all.end()) return absl::OkStatus();
  return BadInput("ranks 0 and ", last_alike - all.begin() + 1, " do not have the same ", what);
}

}  // namespace

std::map<std::string, std::string> ValuesThat(Kinds kinds, RunConfig config) {
  const ConfigSchema schema(config);
  std::map<std::string, std::string> values = schema.Values();
  std::erase_if(values, [&](const auto& entry) { return !schema.KeyAffects(entry.first, kinds); });
  return values;
}

std::string LinesThat(Kinds kinds, const RunConfig& config) {
  std::string lines;
  for (const auto& [key, value] : ValuesThat(kinds, config)) lines += '\n' + value;
  return lines;
}

RunConfig WithChoicesOf(const RunConfig& earlier, RunConfig config) {
  const std::map<std::string, std::string> choices = ValuesThat(kDecideTraining, earlier);
  ConfigSchema schema(config);
  for (const auto& [key, value] : ValuesThat(kDecideTraining, config)) {
    // A key takes every value that it gives.
    if (value == "auto" && choices.contains(key))
      schema.Override(key + "=" + choices.at(key)).IgnoreError();
  }
  if (!earlier.search.keys.empty()) return config;
  RunConfig settled = earlier;
  const std::map<std::string, std::string> all = ConfigSchema(settled).Values();
  for (const std::string& key : std::exchange(config.search.keys, {}))
    schema.Override(key + "=" + all.at(key)).IgnoreError();
  return config;
}

RunConfig ToResume(const Checkpoint& checkpoint, const RunConfig& config) {
  return WithChoicesOf(checkpoint.config,
                       checkpoint.began_in_format_1 ? AsInFormat1(config) : config);
}

std::string HashOf(const std::string& text) {
  uint64_t hash = 0;
  for (const unsigned char byte : text) hash = RandomBits(hash, byte);
  return absl::StrFormat("%016x", hash);
}

std::string Changes(const RunConfig& before, const RunConfig& now, Kinds kinds) {
  // Only one of them may have a key, such as that of a group.
  std::map<std::string, std::pair<std::string, std::string>> both;
  for (const auto& [key, value] : ValuesThat(kinds, before)) both[key] = {value, "absent"};
  for (const auto& [key, value] : ValuesThat(kinds, now))
    both.try_emplace(key, "absent", "").first->second.second = value;
  const auto shown = [](const std::string& value) { return value.empty() ? "empty" : value; };
  std::string changes;
  for (const auto& [key, values] : both) {
    const auto& [old, value] = values;
    // A key that both leave to the search has the value of some trial, or none yet.
    const auto is_open = [&name = key](const RunConfig& config) {
      return std::ranges::count(config.search.keys, name) > 0;
    };
    if (value != old && !(is_open(before) && is_open(now)))
      changes +=
          Text(changes.empty() ? "" : "; ", key, " was ", shown(old), " and is now ", shown(value));
  }
  return changes;
}

absl::Status CheckSameRun(const Checkpoint& checkpoint, const RunConfig& config,
                          const LogDigest& log) {
  constexpr const char* kAdvice =
      ". To build on the run's model, set train.init_from to it, with another output";
  if (const std::string difference = Difference(checkpoint.log, log); !difference.empty()) {
    const std::string keys = Changes(checkpoint.config, config, std::array{Affects::kEvents});
    return BadInput("cannot resume, since the log has changed: ", difference,
                    keys.empty() ? "" : " (" + keys + ")", kAdvice);
  }
  // The earlier model is not read again, so its path may change.
  if (checkpoint.config.train.init_from.empty() && !config.train.init_from.empty())
    return BadInput(
        "cannot resume, since the config has changed: the run was started without train.init_from");
  if (const std::string changes = Changes(checkpoint.config, config, kDecideTraining);
      !changes.empty())
    return BadInput("cannot resume, since the config has changed: ", changes, kAdvice);
  return absl::OkStatus();
}

absl::Status CheckSameLog(const LogDigest& log, const Ranks& ranks) {
  return CheckSame("log", log.ToString(), ranks);
}

absl::Status CheckSameSteps(const Checkpoint& state, Device device, bool profile,
                            const Ranks& ranks) {
  // Each may have the model to start from under a path of its own.
  RunConfig config = state.config;
  if (!config.train.init_from.empty()) config.train.init_from = kModelFile;
  REEL_RETURN_IF_ERROR(CheckSameLog(state.log, ranks));
  REEL_RETURN_IF_ERROR(CheckSame("config", LinesThat(kDecideResults, config), ranks));
  // NCCL needs all ranks to capture their graphs in the same steps.
  REEL_RETURN_IF_ERROR(
      CheckSame("train.graph and profile", Text(config.train.graph, profile), ranks));
  REEL_RETURN_IF_ERROR(CheckSame("kind of device", device.is_cuda() ? "cuda" : "cpu", ranks));
  REEL_RETURN_IF_ERROR(CheckSame(
      "checkpoint; `output` must be on a file system that they share",
      Text(state.position.steps, " ", state.search.trials.size(), " ", state.refit.position.steps),
      ranks));
  return CheckSame("model to start from", Text(state.best.items.size()), ranks);
}

}  // namespace reel::internal
