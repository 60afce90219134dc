#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "reel/train/trainer.h"

namespace reel::cli {

// Shows training on stderr: a bar on a terminal, and elsewhere a line for each epoch. Its methods
// have the form of the trainer's callbacks, and never fail.
class ProgressDisplay {
 public:
  enum Detail : bool { kEverything, kOnlyTheBar };

  explicit ProgressDisplay(Detail detail = kEverything);
  ~ProgressDisplay() { EraseBar(); }
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  absl::Status Start(const TrainingStart& start);
  // A trial or the refit gets a line at its start, and a trial another at its end.
  absl::Status Start(const SideRun& run);
  absl::Status Update(const TrainingProgress& progress);
  void EraseBar();

 private:
  using Clock = std::chrono::steady_clock;

  void Announce(const TrainingStart& start) const;
  void StartClock(int64_t epochs);
  std::string TimeLeft(const TrainingProgress& progress) const;
  void DrawBar(const TrainingProgress& progress);

  Detail detail_;
  bool on_terminal_;
  bool bar_shown_ = false;
  bool on_side_run_ = false;
  int64_t trials_ = 0;
  int64_t epochs_ = 0;
  std::optional<double> done_at_start_;
  Clock::time_point started_;
  Clock::time_point drawn_;
};

}  // namespace reel::cli
