#include "reel/train/training_loop.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "reel/core/context.h"
#include "reel/core/internal/math.h"
#include "reel/core/internal/status.h"
#include "reel/models/objective.h"
#include "reel/models/scorer.h"
#include "reel/train/eval/evaluator.h"
#include "reel/train/eval/label_validation.h"
#include "reel/train/groups.h"
#include "reel/train/parameter_checks.h"
#include "reel/train/step.h"
#include "reel/train/warm_start.h"

namespace reel::internal {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kProfiledSteps = 32;
constexpr int64_t kLossPoints = 500;
// By then, or by the end of the first epoch, each parameter must have had a gradient.
constexpr int64_t kStepsToReachAll = 16;

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

TensorMap CopiedToHost(TensorMap tensors) {
  for (auto& [name, tensor] : tensors)
    tensor = tensor.device().is_cuda() ? tensor.To(Device::Cpu()) : tensor.Clone();
  return tensors;
}

bool AllFinite(const TensorMap& tensors) {
  return std::ranges::all_of(tensors, [](const auto& entry) {
    const Tensor& tensor = entry.second;
    return tensor.dtype() != DType::kF32 ||
           std::ranges::all_of(tensor.span<const float>(),
                               [](float value) { return std::isfinite(value); });
  });
}

// Empty unless the CPU was taken for want of a GPU.
std::string WhyOnTheCpu(const RunConfig& config) {
  if (config.device != "auto" || CurrentDevice().is_cuda()) return "";
  return ", because " + Device::Cuda().WhyUnavailable();
}

// The labels are trained as far ahead as they are scored.
int64_t ReachOf(const RunConfig& config) {
  // With fewer, most of the work on a crop would teach the labels nothing.
  constexpr int64_t kLeastAtEnds = 16;
  const RankConfig& rank = config.model.rank;
  if (rank.reach > 0) return rank.reach;
  return std::max(config.split.horizon, rank.counts_back() ? kLeastAtEnds : 1);
}

class TrainingLoop {
 public:
  TrainingLoop(Checkpoint state, const Course& course, const Batcher& batcher,
               const TrainOptions& options, Recommender& model, Objective& objective,
               const Groups& groups)
      : state_(std::move(state)),
        course_(course),
        batcher_(batcher),
        options_(options),
        model_(model),
        objective_(objective),
        negatives_(IfSampled<NegativeSampler>(batcher.split(), config_.negatives)),
        item_optimizer_(IfSampled<RowAdamW>(model_.items().table(), groups.items)),
        optimizer_(groups.dense),
        step_(objective_, optimizer_,
              {.graph = config_.train.graph,
               .profiled_steps = options.profile ? kProfiledSteps : 0,
               .items = item_optimizer_ ? &*item_optimizer_ : nullptr,
               .ranks = ranks_,
               .clip_norm = config_.train.clip_norm}),
        validation_(course.split, HeldOut::kValidation, config_.validation_users, config_.cutoffs,
                    ranks_),
        label_validation_(batcher.split(), course.split, validation_.events(), batcher.labels(),
                          ranks_),
        steps_per_epoch_(CeilDiv(std::ssize(Plan(1)), batches_per_step_)) {}

  absl::StatusOr<Fitted> Run(int64_t expected_bytes) && {
    const StoredModel* warm_start = position_.steps == 0 ? course_.warm_start : nullptr;
    if (const Tensor& priors = model_.items().priors(); priors.defined())
      priors.CopyFrom(PriorsOf(batcher_.split(), config_.train.half_life).To(priors.device()));
    if (position_.steps > 0) REEL_RETURN_IF_ERROR(ranks_.Agree(At("cannot resume", Restore())));
    if (warm_start != nullptr)
      REEL_RETURN_IF_ERROR(ranks_.Agree(WarmStart(*warm_start, state_.best.items, model_)));
    label_validation_.SetMeans(model_);
    if (const FeatureTable& table = state_.best.item_table; !table.empty())
      model_.items().SetFeatures(table.For(state_.best.items));
    if (!Finished()) state_.refit = {};
    // Only the first rank's callback counts.
    saves_ = !ranks_.Gather(options_.on_checkpoint ? "yes" : "").front().empty();
    REEL_RETURN_IF_ERROR(
        Notify(options_.on_start,
               Start(warm_start != nullptr ? warm_start->items.size() : 0, expected_bytes)));
    if (!state_.best.weights.empty() && !state_.refit.finished())
      REEL_RETURN_IF_ERROR(NotifyOfBest());
    saved_at_ = Clock::now();
    while (!Finished()) {
      REEL_RETURN_IF_ERROR(TrainEpoch());
      REEL_RETURN_IF_ERROR(EndEpoch());
      if (Finished()) {
        REEL_RETURN_IF_ERROR(Save());
      } else if (PauseIsDue()) {
        REEL_RETURN_IF_ERROR(Pause());
      }
    }
    if (course_.blind_epochs > 0) {
      REEL_RETURN_IF_ERROR(KeepWeights());
      return Fitted{std::move(state_)};
    }
    RunReport report = Report();
    if (report.stopped_early && saves_ && ranks_.leads()) CopyLatest();
    return Fitted{std::move(state_), std::move(report)};
  }

 private:
  template <typename T, typename... Arguments>
  std::optional<T> IfSampled(const Arguments&... arguments) const {
    return config_.sampled == Toggle::kOn ? std::make_optional<T>(arguments...) : std::nullopt;
  }

  template <typename Callback, typename Event>
  absl::Status Notify(const Callback& callback, const Event& event) const {
    return ranks_.Agree(callback ? callback(event) : absl::OkStatus());
  }

  absl::Status NotifyOfBest() const {
    return Notify(ranks_.leads() ? options_.on_best : nullptr, state_.best);
  }

  TensorMap OptimizerState() const {
    TensorMap state = optimizer_.State();
    if (item_optimizer_) state.merge(item_optimizer_->State());
    return state;
  }

  absl::Status Restore() {
    const bool goes_on = position_.epochs < last_epoch_;
    const bool fits = goes_on ? position_.batches < std::ssize(Plan(position_.epochs + 1))
                              : !state_.curves.validation.empty();
    if (!fits) return BadInput("the checkpoint's position lies outside the run");
    if (state_.weights.empty() && Finished()) return absl::OkStatus();
    REEL_RETURN_IF_ERROR(objective_.SetWeights(std::exchange(state_.weights, {})));
    const TensorMap own = OptimizerState();
    // Format 1 had moments for each name of a tied parameter.
    if (state_.began_in_format_1)
      std::erase_if(state_.optimizer,
                    [&](const auto& entry) { return !own.contains(entry.first); });
    return CopyState(std::exchange(state_.optimizer, {}), own);
  }

  TrainingStart Start(int64_t kept_items, int64_t expected_bytes) const {
    int64_t parameters = 0;
    for (const auto& [name, weight] : model_.Weights()) parameters += weight.size();
    return {config_,
            state_.machine + WhyOnTheCpu(config_),
            parameters,
            batcher_.tokens_per_epoch(),
            model_.items().size(),
            kept_items,
            Progress(position_.epochs + 1),
            ranks_.size(),
            expected_bytes};
  }

  TrainingProgress Progress(int64_t epoch) const {
    return {.epoch = std::min(epoch, last_epoch_),
            .step = position_.steps,
            .done = static_cast<double>(position_.tokens) /
                    static_cast<double>(batcher_.tokens_per_epoch() * last_epoch_),
            .loss = position_.epoch_loss.mean,
            .curves = &state_.curves};
  }

  RunReport Report() const {
    RunReport report = {.curves = state_.curves,
                        .best_epoch = state_.curves.Best()->epoch,
                        .epochs = position_.epochs,
                        .stopped_early = position_.epochs < config_.train.epochs,
                        .epoch_seconds = state_.epoch_seconds,
                        .tokens_per_epoch = batcher_.tokens_per_epoch(),
                        .steps_per_epoch = steps_per_epoch_,
                        .device = Context::Current().Describe(),
                        .precision = Context::Current().precision(),
                        .ranks = ranks_.size(),
                        .negatives = negatives_ ? config_.negatives.count : 0,
                        .trials = state_.search.trials};
    if (options_.profile)
      report.profile = {step_.profiler().Means(), step_.profiler().runs(), step_.peak_bytes()};
    return report;
  }

  std::vector<BatchPlan> Plan(int64_t epoch) const {
    return batcher_.PlanEpoch(Random(KeyOf(config_, Stream::kCrops, epoch)));
  }

  double Done(int64_t tokens) const {
    return static_cast<double>(tokens) /
           static_cast<double>(batcher_.tokens_per_epoch() * config_.train.epochs);
  }

  bool Finished() const {
    const int64_t patience = config_.train.patience;
    return position_.epochs >= last_epoch_ ||
           (patience > 0 && position_.batches == 0 && state_.curves.SinceBest() >= patience);
  }

  absl::Status TrainEpoch() {
    const TraceScope trace("epoch");
    Clock::time_point start = Clock::now();
    const int64_t tokens_before = position_.tokens;
    const std::vector<BatchPlan> plans =
        next_plans_.empty() ? Plan(position_.epochs + 1) : std::exchange(next_plans_, {});
    // Reading the losses waits for a GPU, so there it is done seldom. Meanwhile the host packs the
    // next batches while the device works.
    const int64_t most_pending = CurrentDevice().is_cuda() ? TrainingStep::kMostPending : 1;
    for (std::span rest = std::span(plans).subspan(position_.batches); !rest.empty();) {
      const size_t taken = std::min<size_t>(rest.size(), batches_per_step_);
      Queue(rest.first(taken));
      rest = rest.subspan(taken);
      const bool last = rest.empty();
      ++steps_taken_;
      if (ChecksReachNow(last && tokens_before == 0))
        REEL_RETURN_IF_ERROR(CheckAllReached(optimizer_, steps_taken_, ranks_));
      const bool pause = !last && PauseIsDue();
      if (step_.pending() < most_pending && !last && !pause) continue;
      // While a GPU works off the last steps.
      if (last && position_.epochs + 1 < last_epoch_) next_plans_ = Plan(position_.epochs + 2);
      REEL_RETURN_IF_ERROR(CollectLosses(last));
      REEL_RETURN_IF_ERROR(Notify(options_.on_progress, Progress(position_.epochs + 1)));
      if (!pause) continue;
      const Clock::time_point paused = Clock::now();
      REEL_RETURN_IF_ERROR(Pause());
      start += Clock::now() - paused;
    }
    // After every epoch, so that the rounding does not depend on which are validated.
    if (item_optimizer_) item_optimizer_->Settle();
    // The first epoch after a checkpoint may be a part of one.
    epoch_seconds_.push_back(SecondsSince(start) *
                             static_cast<double>(batcher_.tokens_per_epoch()) /
                             static_cast<double>(position_.tokens - tokens_before));
    return absl::OkStatus();
  }

  bool ChecksReachNow(bool ends_first_epoch) const {
    return !state_.began_in_format_1 && steps_taken_ <= kStepsToReachAll &&
           (steps_taken_ == kStepsToReachAll || ends_first_epoch);
  }

  // The ranks take the batches in turn, and empty ones once the epoch has run out.
  void Queue(std::span<const BatchPlan> batches) {
    const int64_t step = position_.steps + step_.pending();
    StepShare share = {.tokens = TokensIn(batches),
                       .key = KeyOf(config_, Stream::kCandidates, step)};
    if (negatives_)
      share.negatives = negatives_->Draw(batches, Random(KeyOf(config_, Stream::kNegatives, step)));
    position_.batches += std::ssize(batches);
    pending_done_.push_back(Done(position_.tokens += share.tokens));
    const auto rate = static_cast<float>(LearningRate(config_.train, pending_done_.back()));
    const auto key = static_cast<int64_t>(KeyOf(config_, Stream::kDropout, step) + ranks_.rank());
    const auto pack = [&](int64_t place) {
      return batcher_.Pack(place < std::ssize(batches) ? batches[place] : std::span<const Crop>(),
                           share);
    };
    StepInputs inputs = {.batch = pack(ranks_.rank()),
                         .learning_rate = Tensor::Of<float>({rate}, Device::Cpu()),
                         .noise_key = Tensor::Of<int64_t>({key}, Device::Cpu())};
    for (int64_t place = ranks_.rank() + ranks_.size(); place < batches_per_step_;
         place += ranks_.size())
      inputs.more_batches.push_back(pack(place));
    step_.Queue(std::move(inputs));
  }

  absl::Status CollectLosses(bool ends_epoch) {
    const int64_t steps_per_point = CeilDiv(steps_per_epoch_ * config_.train.epochs, kLossPoints);
    const std::vector<float> losses = step_.TakeLosses();
    const std::vector<double> done = std::exchange(pending_done_, {});
    for (size_t i = 0; i < losses.size(); ++i) {
      ++position_.steps;
      if (!std::isfinite(losses[i])) return Diverged("the loss is");
      position_.epoch_loss.Add(losses[i]);
      position_.recent_loss.Add(losses[i]);
      const bool last_of_epoch = ends_epoch && i + 1 == losses.size();
      if (position_.recent_loss.count < steps_per_point && !last_of_epoch) continue;
      state_.curves.loss.push_back(
          {position_.steps, done[i] * static_cast<double>(config_.train.epochs),
           std::exchange(position_.recent_loss, {}).mean, LearningRate(config_.train, done[i])});
    }
    return absl::OkStatus();
  }

  absl::Status Diverged(std::string_view subject) const {
    return absl::AbortedError(Text(subject, " not finite at step ", position_.steps, ", in epoch ",
                                   Progress(position_.epochs + 1).epoch, "; try a lower train.lr"));
  }

  absl::Status EndEpoch() {
    const int64_t epoch = position_.epochs + 1;
    TrainingProgress progress = Progress(epoch);
    progress.epoch_ended = true;
    if (course_.blind_epochs == 0 &&
        (epoch % config_.train.eval_every == 0 || epoch == last_epoch_)) {
      REEL_RETURN_IF_ERROR(Validate(epoch));
      progress.validation = state_.curves.validation.back().metrics;
    }
    position_ = {.epochs = epoch, .steps = position_.steps, .tokens = position_.tokens};
    return Notify(options_.on_progress, progress);
  }

  absl::Status Validate(int64_t epoch) {
    const TraceScope trace("validation");
    // No loss has seen the latest update yet, and a model that it broke must not be kept.
    const StoredModel& best = state_.best;
    const ItemEncoder items = model_.items().Catalogue(best.items, best.item_table);
    const std::span anyone = std::span(validation_.events().histories).first(1);
    REEL_RETURN_IF_ERROR(RequireFinite(
        "the scores are", !Scorer(model_, items, {}).Best(anyone, 1, {}).front().empty()));
    const Metrics next_item =
        validation_.Score(Scorer(model_, items, {.exclude_seen = best.exclude_seen})).metrics;
    const std::vector<LabelFigures> labels = label_validation_.Validate(model_, items);
    const auto is_broken = [](const LabelFigures& label) { return std::isnan(label.log_loss); };
    REEL_RETURN_IF_ERROR(
        RequireFinite("the labels' probabilities are", std::ranges::none_of(labels, is_broken)));
    state_.curves.validation.push_back(
        {position_.steps, epoch, config_.ValidationMetrics(next_item, labels)});
    if (state_.curves.SinceBest() > 0) return absl::OkStatus();
    REEL_RETURN_IF_ERROR(KeepWeights());
    return NotifyOfBest();
  }

  absl::Status KeepWeights() {
    state_.best.weights = {};  // to make room
    state_.best.weights = CopiedToHost(model_.Weights());
    return RequireFinite("the weights are", AllFinite(state_.best.weights));
  }

  absl::Status RequireFinite(std::string_view subject, bool finite) const {
    return ranks_.Agree(finite ? absl::OkStatus() : Diverged(subject));
  }

  // To save a checkpoint, or to stop. It is if any rank finds so.
  bool PauseIsDue() {
    // A large model would otherwise spend most of its time saving.
    constexpr double kWorkToSaving = 10;
    const double every = config_.train.checkpoint_every;
    const double period = every == 0 ? 0 : std::max(every, kWorkToSaving * saving_seconds_);
    std::array<int32_t, 2> votes = {options_.should_stop && options_.should_stop() ? 1 : 0,
                                    saves_ && SecondsSince(saved_at_) >= period ? 1 : 0};
    ranks_.Sum(Tensor::Borrow(votes.data(), {2}));
    stopping_ = votes[0] > 0;
    return stopping_ || votes[1] > 0;
  }

  absl::Status Pause() {
    REEL_RETURN_IF_ERROR(Save());
    if (!stopping_) return absl::OkStatus();
    return absl::CancelledError(
        Text("stopped after step ", position_.steps, ", in epoch ", position_.epochs + 1));
  }

  absl::Status Save() {
    if (!epoch_seconds_.empty()) state_.epoch_seconds = Median(epoch_seconds_);
    if (!saves_) return absl::OkStatus();
    const Clock::time_point start = Clock::now();
    REEL_RETURN_IF_ERROR(ranks_.Agree(ranks_.leads() ? HandOverCheckpoint() : absl::OkStatus()));
    saving_seconds_ = SecondsSince(start);
    saved_at_ = Clock::now();
    return absl::OkStatus();
  }

  void CopyLatest() {
    state_.weights = CopiedToHost(objective_.Weights());
    state_.optimizer = CopiedToHost(OptimizerState());
  }

  absl::Status HandOverCheckpoint() {
    CopyLatest();
    if (!AllFinite(state_.weights)) return Diverged("the weights are");
    REEL_RETURN_IF_ERROR(options_.on_checkpoint(state_));
    state_.weights = state_.optimizer = {};
    return absl::OkStatus();
  }

  // Its latest weights and optimizer are filled in only while it is being saved.
  Checkpoint state_;
  const RunConfig& config_ = state_.config;
  TrainingPosition& position_ = state_.position;
  const Course& course_;
  int64_t last_epoch_ = course_.blind_epochs > 0 ? course_.blind_epochs : config_.train.epochs;
  const Batcher& batcher_;
  const TrainOptions& options_;
  const Ranks& ranks_ = options_.ranks;
  int64_t batches_per_step_ = ranks_.size() * config_.train.accumulate;
  Recommender& model_;
  Objective& objective_;
  // These two are for a sampled softmax.
  std::optional<NegativeSampler> negatives_;
  std::optional<RowAdamW> item_optimizer_;
  AdamW optimizer_;
  TrainingStep step_;
  Evaluator validation_;
  LabelValidation label_validation_;
  int64_t steps_per_epoch_;
  // The share of all tokens that is done after each step whose loss has not been read.
  std::vector<double> pending_done_;
  // Those of the next epoch, if they have been drawn.
  std::vector<BatchPlan> next_plans_;
  std::vector<double> epoch_seconds_;
  // By this process.
  int64_t steps_taken_ = 0;
  bool saves_ = false;
  Clock::time_point saved_at_;
  double saving_seconds_ = 0;
  bool stopping_ = false;
};

}  // namespace

uint64_t KeyOf(const RunConfig& config, Stream stream, int64_t index) {
  return RandomBits(RandomBits(config.train.seed, static_cast<uint64_t>(stream)), index);
}

BatcherOptions BatcherOptionsOf(const RunConfig& config, const FeatureSpaces& features,
                                const Labels& labels) {
  return {.max_len = config.model.max_len,
          .batch_tokens = config.train.batch_tokens,
          .window = config.loss.window(),
          .negatives = config.sampled == Toggle::kOn ? config.negatives.count : 0,
          .latest_only = config.train.latest_only,
          .recency = config.train.recency,
          .half_life = config.train.half_life,
          .repeats = config.model.has_repeats(),
          .features = features,
          .candidates = {.labels = labels,
                         .reach = ReachOf(config),
                         .at_ends = config.model.rank.counts_back(),
                         .knows_request = config.model.time_anchor == TimeAnchor::kRequest}};
}

absl::StatusOr<Fitted> RunTrainingLoop(Checkpoint state, const Course& course,
                                       const Batcher& batcher, int64_t expected_bytes,
                                       const TrainOptions& options) {
  const RunConfig& config = state.config;
  const StoredModel& blank = state.best;
  Recommender model(config.model, blank.items.size(), options.branches, blank.features);
  model.items().SetCounts(blank.item_counts);
  REEL_RETURN_IF_ERROR(CheckConstants(model));
  Objective objective(model, config.loss, options.losses, config.train.recompute);
  REEL_ASSIGN_OR_RETURN(const Groups groups, GroupsFor(config, objective, model.items().table()));
  return TrainingLoop(std::move(state), course, batcher, options, model, objective, groups)
      .Run(expected_bytes);
}

}  // namespace reel::internal
