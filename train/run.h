// Training and evaluation over a run's directory, which holds the three files below.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "reel/train/trainer.h"

namespace reel {

inline constexpr const char* kConfigFile = "config.yaml";
inline constexpr const char* kModelFile = "model.safetensors";
inline constexpr const char* kMetricsFile = "metrics.json";

// What TrainRun does about an output directory that is not empty.
enum class IfExists : uint8_t {
  kRefuse,
  // Replaces the three files, and leaves any others. The old ones stay until there is a new model.
  kOverwrite,
};

// Reads the config's log, trains, and fills its output directory. The model is saved whenever
// validation improves, so a run that stops early leaves its best one.
absl::StatusOr<RunReport> TrainRun(const RunConfig& config, IfExists if_exists = IfExists::kRefuse,
                                   const TrainOptions& options = {});

// Scores a run's model again, on its own log unless an override names another. Items that the model
// does not know are skipped in a history, and are misses as targets. It writes nothing.
absl::StatusOr<Evaluation> EvaluateRun(const std::filesystem::path& directory,
                                       const std::vector<std::string>& overrides = {},
                                       const BranchFactories& branches = BuiltInBranches());

}  // namespace reel
