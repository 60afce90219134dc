#include "reel/train/sweep.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/train/internal/sweep_directory.h"

namespace reel {
namespace {

using Clock = std::chrono::steady_clock;

// The stop rule, with the trials that have finished so far.
class Pruner {
 public:
  explicit Pruner(const StopRule& rule) : rule_(rule) {}

  void Add(const Curves& curves, int64_t epochs) { peers_.push_back({curves, epochs}); }

  // Whether a run of `epochs` is to end at its latest validation.
  bool GivesUp(const Curves& curves, int64_t epochs) const {
    const int64_t epoch = curves.validation.back().epoch;
    if (epoch == epochs || static_cast<double>(epoch) < rule_.after * static_cast<double>(epochs))
      return false;
    const double own = curves.Best()->metrics.front().Score();
    int64_t compared = 0;
    int64_t behind = 0;
    for (const Peer& peer : peers_) {
      std::optional<double> best;
      for (const ValidationPoint& point : peer.curves.validation) {
        // Schedules stretch with the epochs, so runs compare at equal shares of them.
        if (point.epoch * epochs <= epoch * peer.epochs)
          best = std::max(best.value_or(0), point.metrics.front().Score());
      }
      compared += best ? 1 : 0;
      behind += best && *best <= own ? 1 : 0;
    }
    return compared >= rule_.peers &&
           static_cast<double>(behind) < rule_.share * static_cast<double>(compared);
  }

 private:
  struct Peer {
    Curves curves;
    int64_t epochs;
  };

  StopRule rule_;
  std::vector<Peer> peers_;
};

// Whether an error is one trial's own, so that the others can go on.
bool IsTheTrialsFault(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status) ||
         absl::IsAborted(status);
}

void Rank(std::vector<TrialResult>& results) {
  std::vector<std::tuple<bool, bool, double, int64_t, size_t>> order;
  for (const TrialResult& result : results) {
    const double score = result.failure.ok() ? result.Spreads().front().mean : 0;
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
    std::vector<TrialResult> results;
    for (const Trial& trial : space_.trials) {
      TrialResult result = {.number = std::ssize(results) + 1, .trial = trial};
      bool trained = false;
      REEL_RETURN_IF_ERROR(RunTrial(result, trained));
      results.push_back(std::move(result));
      // While runs are only recalled, the table on disk knows more than this one.
      if (!trained && results.size() < space_.trials.size()) continue;
      Rank(results);
      if (results.front().failure.ok()) REEL_RETURN_IF_ERROR(directory_.SaveResults(results));
    }
    const TrialResult& first = results.front();
    REEL_RETURN_IF_ERROR(
        internal::At("every trial failed, as did " + first.trial.Label(), first.failure));
    return results;
  }

 private:
  absl::Status RunTrial(TrialResult& result, bool& trained) {
    RunConfig config = result.trial.config;
    for (const int64_t seed : space_.seeds) {
      config.train.seed = seed;
      const bool may_give_up = result.runs.empty();
      std::optional<TrialRun> recalled = directory_.Recall(config);
      if (recalled && !recalled->finished &&
          !(may_give_up && pruner_.GivesUp(recalled->curves, config.train.epochs)))
        recalled.reset();
      absl::StatusOr<TrialRun> run = recalled ? *recalled : TrainOnce(config, may_give_up);
      if (run.ok()) {
        if (!recalled) REEL_RETURN_IF_ERROR(directory_.SaveRun(config, *run));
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

  absl::StatusOr<TrialRun> TrainOnce(const RunConfig& config, bool may_give_up) {
    const Clock::time_point start = Clock::now();
    TrialRun run = {.seed = config.train.seed, .finished = true};
    const std::optional<Checkpoint> checkpoint = directory_.LoadCheckpoint(config);
    TrainOptions train = options_.train;
    train.resume = checkpoint ? &*checkpoint : nullptr;
    train.on_checkpoint = [&](const Checkpoint& latest) {
      if (latest.position.epochs == config.train.epochs) return absl::OkStatus();
      // A failure to write is not the trial's fault, whatever its code.
      const absl::Status saved = directory_.SaveCheckpoint(config, latest);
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
  Pruner pruner_;
};

}  // namespace

std::vector<TrialResult::Spread> TrialResult::Spreads() const {
  if (!failure.ok() || runs.empty()) return {};
  std::vector<Spread> spreads;
  double count = 0;
  for (const TrialRun& run : runs) {
    ++count;
    size_t column = 0;
    for (const MetricsAtK& at : run.curves.Best()->metrics) {
      for (const auto& [metric, value] : at.Named()) {
        if (count == 1) spreads.push_back({metric});
        // Welford's update, with the sum of squares in place of the deviation.
        Spread& spread = spreads[column++];
        const double step = value - spread.mean;
        spread.mean += step / count;
        spread.deviation += step * (value - spread.mean);
      }
    }
  }
  for (Spread& spread : spreads)
    spread.deviation = std::sqrt(spread.deviation / std::max(count - 1, 1.0));
  const std::string ranked_by = runs.front().curves.Best()->metrics.front().ScoreName();
  std::ranges::stable_partition(spreads,
                                [&](const Spread& spread) { return spread.metric == ranked_by; });
  return spreads;
}

const char* TrialResult::Status() const {
  if (!failure.ok()) return "failed";
  return finished() ? "finished" : "stopped";
}

double TrialResult::MeanBestEpoch() const {
  RunningMean epoch;
  for (const TrialRun& run : runs) epoch.Add(static_cast<double>(run.curves.Best()->epoch));
  return epoch.mean;
}

double TrialResult::MeanSeconds() const {
  RunningMean seconds;
  for (const TrialRun& run : runs) seconds.Add(run.seconds);
  return seconds.mean;
}

absl::StatusOr<std::vector<TrialResult>> RunSweep(const SearchSpace& space,
                                                  const SweepOptions& options) {
  if (space.trials.empty() || space.seeds.empty())
    return internal::BadInput("a sweep needs a trial and a seed");
  if (options.train.ranks.size() > 1)
    return internal::BadInput("a sweep runs on one device, and not on several ranks");
  const RunConfig& base = space.base;
  REEL_RETURN_IF_ERROR(FindDevice(base.device).status());
  internal::SweepDirectory directory(base.output, options.train.on_warning);
  REEL_RETURN_IF_ERROR(directory.Claim(options.if_exists));
  LogReading reading;
  REEL_ASSIGN_OR_RETURN(const Log log, ReadLog(base.data, reading, base.threads));
  directory.SetLog(log);
  if (options.on_read) options.on_read(log, reading);
  return Sweeper(space, options, log, directory).Run();
}

}  // namespace reel
