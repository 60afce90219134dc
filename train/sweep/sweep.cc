#include "reel/train/sweep.h"

#include <algorithm>
#include <tuple>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/train/same_run.h"
#include "reel/train/sweep/pruner.h"
#include "reel/train/sweep/sweep_directory.h"

namespace reel {
namespace {

using Clock = std::chrono::steady_clock;

// Whether an error is one trial's own, so that the others can go on.
bool IsTheTrialsFault(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status) ||
         absl::IsAborted(status);
}

void Rank(std::vector<TrialResult>& results) {
  std::vector<std::tuple<bool, bool, double, int64_t, size_t>> order;
  for (const TrialResult& result : results) {
    const std::vector<TrialResult::Spread> spreads = result.Spreads();
    const double score = spreads.empty() ? 0 : Metric{spreads[0].metric, spreads[0].mean}.Merit();
    order.emplace_back(!result.failure.ok(), !result.finished(), -score, result.number,
                       order.size());
  }
  std::ranges::sort(order);
  std::vector<TrialResult> unranked = std::exchange(results, {});
  for (const auto& place : order) results.push_back(std::move(unranked[std::get<size_t>(place)]));
}

class Sweeper {
 public:
  Sweeper(const SearchSpace& space, const SweepOptions& options, const Log& log,
          internal::SweepDirectory& directory)
      : space_(space), options_(options), log_(log), directory_(directory), pruner_(space.stop) {}

  absl::StatusOr<std::vector<TrialResult>> Run() {
    for (const Trial& trial : space_.trials) {
      TrialResult result = {.number = std::ssize(results_) + 1, .trial = trial};
      bool trained = false;
      if (absl::Status status = RunTrial(result, trained); !status.ok()) {
        if (unsaved_ > 0) SaveResults().IgnoreError();
        return status;
      }
      results_.push_back(std::move(result));
      // While runs are only recalled, the table on disk knows more than this one.
      unsaved_ += trained ? 1 : 0;
      if (results_.size() == space_.trials.size() || SavingIsDue())
        REEL_RETURN_IF_ERROR(SaveResults());
    }
    const TrialResult& first = results_.front();
    REEL_RETURN_IF_ERROR(
        internal::At("every trial failed, as did " + first.trial.Label(), first.failure));
    return std::move(results_);
  }

 private:
  // The table grows with the trials, so to write it after each of many short ones would take most
  // of the time.
  bool SavingIsDue() const {
    constexpr size_t kGrowth = 16;
    constexpr int kWorkToSaving = 20;
    return unsaved_ > 0 && (unsaved_ * kGrowth >= results_.size() ||
                            Clock::now() - saved_at_ >= kWorkToSaving * saving_time_);
  }

  absl::Status SaveResults() {
    const Clock::time_point start = Clock::now();
    Rank(results_);
    if (results_.front().failure.ok()) REEL_RETURN_IF_ERROR(directory_.SaveResults(results_));
    unsaved_ = 0;
    saved_at_ = Clock::now();
    saving_time_ = saved_at_ - start;
    return absl::OkStatus();
  }

  absl::Status RunTrial(TrialResult& result, bool& trained) {
    RunConfig config = result.trial.config;
    // The log has been read, so a run needs only its name, and not a list of all its files.
    config.data.paths = {space_.base.data.Name()};
    for (const int64_t seed : space_.seeds) {
      config.train.seed = seed;
      const bool may_give_up = result.runs.empty();
      const internal::SweepDirectory::Run files = directory_.RunOf(config);
      std::optional<TrialRun> recalled = directory_.Recall(files);
      if (recalled && !recalled->finished &&
          !(may_give_up && pruner_.GivesUp(recalled->curves, config.train.epochs)))
        recalled.reset();
      absl::StatusOr<TrialRun> run = recalled ? *recalled : TrainOnce(files, may_give_up);
      if (run.ok()) {
        if (!recalled) REEL_RETURN_IF_ERROR(directory_.SaveRun(files, *run));
        trained = trained || !recalled;
        result.runs.push_back(*std::move(run));
      } else if (IsTheTrialsFault(run.status())) {
        result.failure = run.status();
      } else {
        return run.status();
      }
      if (options_.on_run) options_.on_run(result, recalled.has_value());
      if (!result.finished()) return absl::OkStatus();
    }
    pruner_.Add(result.runs.front().curves, config.train.epochs);
    return absl::OkStatus();
  }

  absl::StatusOr<TrialRun> TrainOnce(const internal::SweepDirectory::Run& files, bool may_give_up) {
    const Clock::time_point start = Clock::now();
    const std::optional<Checkpoint> checkpoint = directory_.LoadCheckpoint(files);
    const RunConfig config =
        checkpoint ? internal::WithChoicesOf(checkpoint->config, files.config) : files.config;
    TrialRun run = {.seed = config.train.seed, .finished = true};
    TrainOptions train = options_.train;
    train.resume = checkpoint ? &*checkpoint : nullptr;
    train.on_checkpoint = [&](const Checkpoint& latest) {
      if (latest.position.epochs == config.train.epochs) return absl::OkStatus();
      // A failure to write is not the trial's fault, whatever its code.
      const absl::Status saved = directory_.SaveCheckpoint(files, latest);
      return saved.ok() ? saved : absl::InternalError(saved.message());
    };
    train.on_progress = [&](const TrainingProgress& now) {
      if (options_.train.on_progress) REEL_RETURN_IF_ERROR(options_.train.on_progress(now));
      if (!now.validation || !may_give_up || !pruner_.GivesUp(*now.curves, config.train.epochs))
        return absl::OkStatus();
      run.curves.validation = now.curves->validation;
      run.finished = false;
      return absl::CancelledError("given up");
    };
    try {
      const absl::StatusOr<TrainResult> result = TrainWithoutTest(config, log_, train);
      if (run.finished) {
        REEL_RETURN_IF_ERROR(result.status());
        run.curves.validation = result->report.curves.validation;
      }
    } catch (const OutOfMemory& error) {
      return absl::FailedPreconditionError(error.what());
    }
    run.seconds = std::chrono::duration<double>(Clock::now() - start).count();
    return run;
  }

  const SearchSpace& space_;
  const SweepOptions& options_;
  const Log& log_;
  internal::SweepDirectory& directory_;
  internal::Pruner pruner_;
  std::vector<TrialResult> results_;
  // How many of those were trained since the table was last saved.
  size_t unsaved_ = 0;
  Clock::time_point saved_at_;
  Clock::duration saving_time_{};
};

}  // namespace

absl::StatusOr<std::vector<TrialResult>> RunSweep(const SearchSpace& space,
                                                  const SweepOptions& options) {
  if (space.trials.empty() || space.seeds.empty())
    return internal::BadInput("a sweep needs a trial and a seed");
  if (options.train.ranks.size() > 1)
    return internal::BadInput("a sweep runs on one device, and not on several ranks");
  const RunConfig& base = space.base;
  if (!base.search.keys.empty())
    return internal::BadInput("a sweep chooses its own keys, so search.keys must be empty");
  REEL_RETURN_IF_ERROR(FindDevice(base.device).status());
  internal::SweepDirectory directory(base, options.train.on_warning);
  REEL_RETURN_IF_ERROR(directory.Claim(options.if_exists));
  LogReading reading;
  REEL_ASSIGN_OR_RETURN(const Log log, ReadLogAndTables(base, reading, base.threads));
  if (options.on_read) options.on_read(log, reading);
  directory.SetLog(log);
  return Sweeper(space, options, log, directory).Run();
}

}  // namespace reel
