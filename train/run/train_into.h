#pragma once

#include <optional>

#include "reel/train/run/options.h"
#include "reel/train/run/run_directory.h"

namespace reel::internal {

// A run's log, as every rank has read it.
struct RunInput {
  // It starts the device meanwhile, and calls on_read.
  static absl::StatusOr<RunInput> Read(const RunConfig& config, const RunOptions& options);

  Log log;
  LogReading reading;
  // Only the first rank has any.
  Titles titles;
};

absl::StatusOr<Log> ReadOnEachRank(const RunConfig& config, const Ranks& ranks,
                                   LogReading& reading);

bool ReadsStandardInput(const RunConfig& config);

// Adds to the protocol how the log was read.
void NoteReading(const LogSource& source, const LogReading& reading, Evaluation& evaluation);

// Trains from `checkpoint` or else afresh, and fills `directory`, which the first rank has claimed.
absl::StatusOr<RunReport> TrainInto(RunDirectory& directory, const RunConfig& config,
                                    const RunInput& input, std::optional<Checkpoint> checkpoint,
                                    TrainOptions train);

}  // namespace reel::internal
