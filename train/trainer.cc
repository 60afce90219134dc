#include "reel/train/trainer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reel/core/context.h"
#include "reel/core/internal/status.h"
#include "reel/serve/scoring.h"
#include "reel/train/step.h"

namespace reel {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kProfiledSteps = 32;

// The uses of a run's seed. Each has a stream of its own, indexed by epoch or step, so that none
// depends on how much of another has been drawn.
enum class Stream : uint8_t { kWeights, kCrops, kDropout };

uint64_t KeyOf(const RunConfig& config, Stream stream, int64_t index = 0) {
  return RandomBits(RandomBits(config.train.seed, static_cast<uint64_t>(stream)), index);
}

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

template <typename Callback, typename Event>
absl::Status Notify(const Callback& callback, const Event& event) {
  return callback ? callback(event) : absl::OkStatus();
}

// One run, under the current context.
class Trainer {
 public:
  Trainer(const RunConfig& config, const Log& log, const Batcher& batcher,
          const TrainOptions& options)
      : config_(config),
        log_(log),
        batcher_(batcher),
        options_(options),
        model_(config.model, log.items().size(), options.branches),
        objective_(model_, config.loss),
        optimizer_(objective_, {.weight_decay = config.train.weight_decay}),
        step_(objective_, optimizer_, {config.train.graph, options.profile ? kProfiledSteps : 0}),
        best_({.config = config.model,
               .exclude_seen = config.exclude_seen == Toggle::kOn,
               .precision = config.precision,
               .items = log.items(),
               .item_counts = TrainingCounts(log)}),
        report_(
            {.evaluation = EvaluateBaseline(log, config.model, best_.exclude_seen, config.cutoffs),
             .tokens_per_epoch = batcher.tokens_per_epoch(),
             .device = Context::Current().Describe(),
             .precision = Context::Current().precision()}) {}

  absl::StatusOr<TrainResult> Run() {
    REEL_RETURN_IF_ERROR(Notify(options_.on_start, Start()));
    std::vector<double> epoch_seconds;
    for (int64_t epoch = 1; epoch <= config_.train.epochs; ++epoch) {
      const Clock::time_point start = Clock::now();
      REEL_RETURN_IF_ERROR(TrainEpoch(epoch));
      epoch_seconds.push_back(SecondsSince(start));
      if (epoch % config_.train.eval_every == 0 || epoch == config_.train.epochs) {
        REEL_RETURN_IF_ERROR(ValidateEpoch());
      }
      progress_.epoch_ended = true;
      REEL_RETURN_IF_ERROR(Notify(options_.on_progress, progress_));
    }
    REEL_RETURN_IF_ERROR(model_.SetWeights(best_.weights));
    report_.evaluation.test = Score(HeldOut::kTest);
    report_.epoch_seconds = Median(epoch_seconds);
    report_.total_seconds = SecondsSince(options_.started);
    if (options_.profile) {
      report_.profile = {step_.profiler().Means(), step_.profiler().runs(), step_.peak_bytes()};
    }
    return TrainResult{best_, report_};
  }

 private:
  TrainingStart Start() const {
    int64_t parameters = 0;
    for (const auto& [name, weight] : model_.Weights()) parameters += weight.size();
    return {config_,
            report_.evaluation.protocol,
            log_.time_range(),
            report_.device,
            report_.precision,
            parameters,
            report_.tokens_per_epoch};
  }

  absl::Status TrainEpoch(int64_t epoch) {
    const TraceScope trace("epoch");
    const std::vector<BatchPlan> plans =
        batcher_.PlanEpoch(Random(KeyOf(config_, Stream::kCrops, epoch)));
    if (epoch == 1) report_.steps_per_epoch = std::ssize(plans);
    progress_ = {.epoch = epoch, .step = progress_.step};
    epoch_losses_ = 0;
    // Reading the losses waits for a GPU, so there it is done seldom. Meanwhile the host packs the
    // next batches while the device works.
    const int64_t most_pending = CurrentDevice().is_cuda() ? TrainingStep::kMostPending : 1;
    for (const BatchPlan& plan : plans) {
      Queue(plan);
      if (step_.pending() < most_pending && &plan != &plans.back()) continue;
      REEL_RETURN_IF_ERROR(CollectLosses());
      REEL_RETURN_IF_ERROR(Notify(options_.on_progress, progress_));
    }
    return absl::OkStatus();
  }

  void Queue(const BatchPlan& plan) {
    tokens_ += TokensIn(plan);
    progress_.done = static_cast<double>(tokens_) /
                     static_cast<double>(batcher_.tokens_per_epoch() * config_.train.epochs);
    const auto rate = static_cast<float>(LearningRate(config_.train, progress_.done));
    const auto key =
        static_cast<int64_t>(KeyOf(config_, Stream::kDropout, progress_.step + step_.pending()));
    step_.Queue({.batch = batcher_.Pack(plan),
                 .learning_rate = Tensor::Of<float>({rate}, Device::Cpu()),
                 .noise_key = Tensor::Of<int64_t>({key}, Device::Cpu())});
  }

  absl::Status CollectLosses() {
    for (const float loss : step_.TakeLosses()) {
      ++progress_.step;
      if (!std::isfinite(loss)) return Diverged("the loss is");
      progress_.loss += (loss - progress_.loss) / static_cast<double>(++epoch_losses_);
    }
    return absl::OkStatus();
  }

  absl::Status Diverged(std::string_view subject) const {
    return absl::AbortedError(internal::Text(subject, " not finite at step ", progress_.step,
                                             ", in epoch ", progress_.epoch,
                                             "; try a lower train.lr"));
  }

  absl::Status ValidateEpoch() {
    // No loss has seen the latest update yet, and a model that it broke must not be kept.
    const History probe = TrainingEvents(log_.history(0));
    if (BestAfterHistories(model_, {&probe, 1}, 1, false).front().empty())
      return Diverged("the scores are");
    const Metrics metrics = Score(HeldOut::kValidation);
    progress_.validation = metrics;
    Metrics& best = report_.evaluation.validation;
    if (!best.empty() && metrics.front().ndcg <= best.front().ndcg) return absl::OkStatus();
    best = metrics;
    report_.best_epoch = progress_.epoch;
    for (const auto& [name, weight] : model_.Weights()) {
      best_.weights[name] = Tensor::Empty(weight.shape(), weight.dtype(), Device::Cpu());
      best_.weights[name].CopyFrom(weight);
    }
    return Notify(options_.on_best, best_);
  }

  Metrics Score(HeldOut part) const {
    const TraceScope trace(part == HeldOut::kTest ? "test" : "validation");
    const HeldOutEvents events = HoldOut(log_, part);
    return Summarize(
        RankAfterHistories(model_, events.histories, events.targets, best_.exclude_seen),
        config_.cutoffs);
  }

  const RunConfig& config_;
  const Log& log_;
  const Batcher& batcher_;
  const TrainOptions& options_;
  Recommender model_;
  Objective objective_;
  AdamW optimizer_;
  TrainingStep step_;
  StoredModel best_;
  RunReport report_;
  TrainingProgress progress_;
  int64_t tokens_ = 0;
  int64_t epoch_losses_ = 0;
};

absl::Status CheckEnoughEvents(const RunConfig& config, const Log& log, const Batcher& batcher) {
  const auto too_few = [&](std::string_view cause) {
    return internal::BadInput(config.data.path.empty() ? "the log" : config.data.path,
                              ": too few events (", log.events(), " of ", log.users().size(),
                              " users): ", cause);
  };
  if (HoldOut(log, HeldOut::kTest).targets.empty()) {
    return too_few("no user has the three that validation and test need");
  }
  if (batcher.tokens_per_epoch() == 0) {
    return too_few("with each user's last two held out, none is left to learn from");
  }
  if (log.items().size() < 2) return too_few("they all have the same item");
  return absl::OkStatus();
}

}  // namespace

double LearningRate(const TrainConfig& config, double done) {
  const double rising = done < config.warmup ? done / config.warmup : 1;
  return config.lr * std::min(rising, (1 + std::cos(std::numbers::pi * done)) / 2);
}

absl::StatusOr<TrainResult> Train(const RunConfig& config, const Log& log,
                                  const TrainOptions& options) {
  REEL_RETURN_IF_ERROR(Validate(config));
  REEL_RETURN_IF_ERROR(CheckBranches(config.model, options.branches));
  REEL_ASSIGN_OR_RETURN(const Device device, FindDevice(config.device));
  const RunConfig resolved = Resolve(config, log);
  const Batcher batcher(log,
                        {config.model.max_len, config.train.batch_tokens, config.loss.window()});
  REEL_RETURN_IF_ERROR(CheckEnoughEvents(config, log, batcher));

  Context context({.device = device,
                   .precision = PrecisionOn(device, config.precision),
                   .seed = KeyOf(config, Stream::kWeights),
                   .threads = static_cast<int>(config.threads)});
  const ContextScope scope(context);
  return Trainer(resolved, log, batcher, options).Run();
}

}  // namespace reel
