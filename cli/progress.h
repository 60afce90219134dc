#pragma once

#include <chrono>
#include <cstdint>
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
  absl::Status Update(const TrainingProgress& progress);
  void EraseBar();

 private:
  using Clock = std::chrono::steady_clock;

  static void Announce(const TrainingStart& start);
  std::string TimeLeft(const TrainingProgress& progress) const;
  void DrawBar(const TrainingProgress& progress);

  Detail detail_;
  bool on_terminal_;
  bool bar_shown_ = false;
  int64_t epochs_ = 0;
  double done_at_start_ = 0;
  Clock::time_point started_;
  Clock::time_point drawn_;
};

}  // namespace reel::cli
