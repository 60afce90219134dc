// The files of a run's directory, beside kConfigFile, kModelFile and kEvaluatedFile.
#pragma once

#include <cstdint>

namespace reel {

inline constexpr const char* kCheckpointFile = "checkpoint.safetensors";
// The one before, in case that is damaged. A finished run has none.
inline constexpr const char* kPreviousCheckpointFile = "checkpoint.previous.safetensors";
inline constexpr const char* kMetricsFile = "metrics.json";
inline constexpr const char* kReportFile = "report.html";
// A folder that is there while a run is being written, and until one that was stopped has finished.
inline constexpr const char* kWorkFolder = ".reel-work";

// What TrainRun does about an output directory that is not empty.
enum class IfExists : uint8_t {
  kRefuse,
  // Replaces the run's own files, and leaves any others. The old ones stay until there is a new
  // model or checkpoint.
  kOverwrite,
  // Goes on from its checkpoint, or without one starts afresh. It replaces only files that a run of
  // the same log and config wrote. If that has finished and has no checkpoint, it only scores the
  // model again, and the report has no curves.
  kResume,
  // Trains a run that is there again, on a newer log, and replaces its files once the new ones are
  // whole. If that log lacks most of the old events, the old model is the warm start. A refresh
  // that was stopped goes on when it is repeated.
  kRefresh,
};

}  // namespace reel
