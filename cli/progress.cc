#include "reel/cli/progress.h"

#include <iostream>
#include <string>
#include <utility>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <unistd.h>

namespace reel::cli {

ProgressDisplay::ProgressDisplay(Detail detail)
    : detail_(detail), on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressDisplay::Announce(const TrainingStart& start) const {
  const ModelConfig& model = start.config.model;
  std::cerr
      << (model.visits
              ? "Visits: a user's events at one time are a set, and the target is the next visit\n"
              : "No visits: each event is a step, and the target is the next event\n");
  if (start.config.exclude_seen == Toggle::kOn) {
    std::cerr << "No repeats: items that a user has had are left out\n";
  } else if (model.has_repeats()) {
    std::cerr << "Repeats: items that a user has had get a learned term\n";
  }
  std::cerr << absl::StrFormat("Training %d parameters on %s\n", start.parameters, start.machine);
  const std::string softmax =
      start.config.sampled == Toggle::kOn
          ? absl::StrFormat("sampled, with %d negatives (%s) from", start.config.negatives.count,
                            absl::StrJoin(start.config.negatives.from, ", "))
          : "full, over all";
  std::cerr << absl::StrFormat("The softmax is %s %d items. Expected memory: %d MiB\n", softmax,
                               start.items, (start.expected_bytes >> 20) + 1);
  if (start.kept_items > 0) {
    std::cerr << absl::StrFormat("Starting from %s: %d items keep their rows, and %d are new\n",
                                 start.config.train.init_from, start.kept_items,
                                 start.items - start.kept_items);
  }
  if (start.progress.done >= 1 && trials_ > 0) {
    std::cerr << "That is the best trial, so it is not trained again\n";
  } else if (start.progress.done >= 1) {
    std::cerr << "The checkpoint is that of the last epoch, so the run goes on to its results\n";
  } else if (start.progress.step > 0) {
    std::cerr << absl::StrFormat("Resuming after step %d, in epoch %d\n", start.progress.step,
                                 start.progress.epoch);
  }
}

absl::Status ProgressDisplay::Start(const TrainingStart& start) {
  if (detail_ == kEverything) Announce(start);
  StartClock(start.config.train.epochs);
  on_side_run_ = false;
  done_at_start_ = start.progress.done;
  return absl::OkStatus();
}

absl::Status ProgressDisplay::Start(const SideRun& run) {
  EraseBar();
  std::cerr << (run.trial > 0
                    ? absl::StrFormat("Trial %d: %s\n", run.trial, run.changes)
                    : absl::StrFormat("Refitting on every event, for %d epochs\n", run.epochs));
  StartClock(run.epochs);
  on_side_run_ = true;
  trials_ += run.trial > 0 ? 1 : 0;
  return absl::OkStatus();
}

void ProgressDisplay::StartClock(int64_t epochs) {
  epochs_ = epochs;
  started_ = Clock::now();
  done_at_start_.reset();
}

absl::Status ProgressDisplay::Update(const TrainingProgress& progress) {
  constexpr std::chrono::milliseconds kRedrawPeriod(100);
  // A side run may have been resumed, and its first report tells from where.
  if (!done_at_start_) {
    done_at_start_ = progress.done;
    started_ = Clock::now();
  }
  if (detail_ == kEverything &&
      (progress.validation || (progress.epoch_ended && !on_terminal_ && !on_side_run_))) {
    EraseBar();
    std::string line =
        absl::StrFormat("epoch %d/%d  loss %.4f", progress.epoch, epochs_, progress.loss);
    if (progress.validation) {
      line += "  validation";
      for (const Metric& metric :
           {progress.validation->all.front(), progress.validation->Deciding()})
        absl::StrAppendFormat(&line, " %s %.4f", metric.name, metric.value);
    }
    if (!on_terminal_ && progress.done < 1) line += "  " + TimeLeft(progress);
    std::cerr << line + '\n';
  }
  if (on_terminal_ && progress.done >= 1) {
    EraseBar();
  } else if (on_terminal_ && (!bar_shown_ || Clock::now() - drawn_ >= kRedrawPeriod)) {
    DrawBar(progress);
  }
  return absl::OkStatus();
}

std::string ProgressDisplay::TimeLeft(const TrainingProgress& progress) const {
  const double elapsed = std::chrono::duration<double>(Clock::now() - started_).count();
  const double done = progress.done - done_at_start_.value_or(0);
  if (done <= 0) return "";
  const auto left = static_cast<int64_t>(elapsed * (1 - progress.done) / done);
  return absl::StrFormat("%d:%02d left", left / 60, left % 60);
}

void ProgressDisplay::DrawBar(const TrainingProgress& progress) {
  constexpr int kWidth = 24;
  drawn_ = Clock::now();
  // Unlike std::cerr, this stream passes control characters on.
  std::clog << absl::StrFormat("\r[%-*s] %3.0f%%  epoch %d/%d  loss %.4f  %s\x1b[K", kWidth,
                               std::string(static_cast<size_t>(progress.done * kWidth), '#'),
                               100 * progress.done, progress.epoch, epochs_, progress.loss,
                               TimeLeft(progress));
  bar_shown_ = true;
}

void ProgressDisplay::EraseBar() {
  if (std::exchange(bar_shown_, false)) std::clog << "\r\x1b[K";
}

}  // namespace reel::cli
