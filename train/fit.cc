#include "reel/train/fit.h"

#include <cmath>
#include <utility>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/data/label_means.h"
#include "reel/train/catalogue.h"
#include "reel/train/eval/label_evaluator.h"
#include "reel/train/memory.h"
#include "reel/train/same_run.h"
#include "reel/train/warm_start.h"

namespace reel::internal {
namespace {

absl::Status CheckEnoughEvents(const RunConfig& config, const Split& split,
                               const Batcher& batcher) {
  const Log& log = split.log();
  const std::string too_few = Text(config.data.Name(), ": too few events (", log.events(), " of ",
                                   log.users().size(), " users)");
  REEL_RETURN_IF_ERROR(At(too_few, split.CheckHasTargets()));
  if (!batcher.has_targets())
    return BadInput(too_few, ": beside those that are held out, none is left to learn from");
  if (log.items().size() < 2) return BadInput(too_few, ": they all have the same item");
  return absl::OkStatus();
}

// A log that was built in code could have any unit.
absl::Status CheckInSeconds(const Log& log) {
  const auto [first, last] = log.time_range().value_or(std::pair(0, 0));
  if (first >= -kLatestSeconds && last <= kLatestSeconds) return absl::OkStatus();
  return BadInput("the log's times, from ", first, " to ", last,
                  ", are too large to be in Unix seconds");
}

absl::Status CheckHasFeatures(const RunConfig& config, const LogArrays& log) {
  const auto lacks = [](const TableSource& source, const FeatureTable& table) {
    return !source.path.empty() && table.ids().size() == 0;
  };
  if (lacks(config.items, log.item_table) || lacks(config.users, log.user_table) ||
      (!config.data.features.empty() && log.features == nullptr))
    return BadInput("the config names features that the log lacks; ReadLogAndTables reads them");
  return absl::OkStatus();
}

// Each must have both outcomes in training, and the deciding metric a value on validation.
absl::Status CheckLabels(const Setup& setup) {
  const RunConfig& config = setup.config;
  // Too few events have a message of their own.
  if (setup.labels.size() == 0 || !setup.split.CheckHasTargets().ok()) return absl::OkStatus();
  const std::vector<double> rates = LabelMeans(setup.split, setup.labels).rates;
  for (auto rate = rates.begin(); const auto& [name, condition] : config.model.rank.labels) {
    if (*rate == 0 || *rate == 1)
      return BadInput("rank.labels.", name, " is constant: ", Quoted(condition), " holds for ",
                      *rate == 0 ? "no" : "every", " training event");
    ++rate;
  }
  const Evaluator users(setup.split, HeldOut::kValidation, config.validation_users, config.cutoffs,
                        {});
  const LabelEvaluator validation(setup.split.log(), users.events(), setup.labels, {});
  std::vector<LabelFigures> figures(rates.size());
  for (int64_t label = 0; label < setup.labels.size(); ++label)
    figures[label] = validation.Judge(label, [](int64_t /*candidate*/) { return 0.5F; });
  const Metric deciding =
      config.ValidationMetrics(Summarize({}, users.scoring()), figures).Deciding();
  if (!std::isnan(deciding.value)) return absl::OkStatus();
  return BadInput("evaluation.metric is ", deciding.name,
                  ", which needs validation events with and without the label",
                  deciding.name.ends_with("/user_auc") ? " from one user" : "",
                  "; raise data.split.horizon");
}

// Whether any training of the run that is measured has yet to take its first step.
bool StartsAfresh(const Checkpoint* resumed) {
  return resumed == nullptr || resumed->position.steps == 0 || !resumed->config.search.keys.empty();
}

// Fills in the log that training goes by, and what a model keeps of it.
void Arrange(const Log& log, Setup& setup) {
  const StoredModel none;
  const StoredModel& of_checkpoint = setup.resumed ? setup.resumed->best : none;
  const StoredModel& earlier = setup.warm_start ? *setup.warm_start : of_checkpoint;
  const FeatureTable table = earlier.item_table.UpdatedBy(log.arrays().item_table);
  const Vocabulary items = Union(Union(log.items(), earlier.items), table.ids());
  if (items != log.items() || setup.config.model.visits) {
    const Log widened = log.WithItems(items);
    setup.own_log = std::make_unique<const Log>(
        setup.config.model.visits ? widened.WithSortedVisits() : widened);
    setup.split = setup.split.On(*setup.own_log);
  }
  setup.split = setup.split.Without(earlier.trained);
  StoredModel& blank = setup.blank = {
      .trained = earlier.trained.With(setup.split.log(), setup.split.TrainingLengths()),
      .item_table = table.empty() ? table : table.For(items)};
  ChooseItems(setup.split, earlier.items, blank);
  blank.features =
      setup.resumed ? of_checkpoint.features : FitFeatures(setup.split, blank, earlier.features);
  blank.rules.emplace(LogRules::Of(setup.config.data)).keys.features =
      blank.features.events.kinds();
}

}  // namespace

Checkpoint Setup::Fresh(const RunConfig& recipe) const {
  Checkpoint state = {.config = recipe, .log = digest, .best = blank};
  state.best.config = recipe.model;
  state.best.exclude_seen = recipe.exclude_seen == Toggle::kOn;
  state.best.precision = recipe.precision;
  return state;
}

Checkpoint Setup::TakeState(const RunConfig& recipe) {
  Checkpoint state = resumed ? *std::move(resumed) : Fresh(recipe);
  resumed.reset();
  return state;
}

absl::StatusOr<Model> Setup::Served(const StoredModel& stored, const TrainOptions& options) const {
  return options.ranks.Agree(
      Model::From(stored, {.device = device, .threads = threads, .branches = options.branches}));
}

absl::StatusOr<Setup> SetUp(const RunConfig& config, const Log& log, const TrainOptions& options) {
  REEL_RETURN_IF_ERROR(Validate(config));
  REEL_RETURN_IF_ERROR(CheckHasFeatures(config, log.arrays()));
  REEL_ASSIGN_OR_RETURN(const Device device, FindDevice(config.device, options.ranks.local_rank()));
  std::optional<Checkpoint> resumed;
  if (options.resume != nullptr) resumed = *options.resume;
  RunConfig chosen = resumed ? ToResume(*resumed, config) : config;
  std::optional<StoredModel> warm_start;
  if (!config.train.init_from.empty() && StartsAfresh(options.resume)) {
    REEL_ASSIGN_OR_RETURN(warm_start, ReadWarmStart(config, WhichModel::kEvaluated));
    REEL_RETURN_IF_ERROR(
        At("train.init_from", SettleBranches(warm_start->config, options.branches)));
    chosen = WithShapeOf(warm_start->config, chosen);
  }
  REEL_RETURN_IF_ERROR(SettleParts(chosen, options.branches, options.losses));
  REEL_ASSIGN_OR_RETURN(const Split split, SplitFor(chosen, log));

  Setup setup = {.config = Resolve(chosen, split),
                 .digest = DigestOf(log),
                 .warm_start = std::move(warm_start),
                 .split = split,
                 .device = device,
                 .threads = options.ranks.Threads(config.threads)};
  if (setup.config.model.time_anchor) REEL_RETURN_IF_ERROR(CheckInSeconds(log));
  if (setup.warm_start)
    REEL_RETURN_IF_ERROR(CheckSameShape(setup.warm_start->config, setup.config));
  if (resumed) {
    REEL_RETURN_IF_ERROR(
        At("cannot resume", SettleParts(resumed->config, options.branches, options.losses)));
    REEL_RETURN_IF_ERROR(CheckSameRun(*resumed, setup.config, setup.digest));
    setup.resumed = std::move(resumed);
  }
  Arrange(log, setup);
  REEL_ASSIGN_OR_RETURN(setup.labels, Labels::Of(log, setup.config.model.rank.labels));
  REEL_RETURN_IF_ERROR(CheckLabels(setup));
  if (const std::vector<std::string> idle = IdleColumns(setup.blank.features);
      !idle.empty() && options.on_warning)
    options.on_warning(
        Text("no value of ", Listed(idle), " is common enough in training to learn from"));
  if (setup.resumed) {
    Checkpoint& state = *setup.resumed;
    TensorMap weights = std::move(state.best.weights);
    if (state.config.search.keys.empty()) state.config = setup.config;
    state.best = setup.Fresh(state.config).best;
    state.best.weights = std::move(weights);
    if (!setup.config.train.refit) state.refit = {};
  }
  return setup;
}

absl::StatusOr<Fitted> Fit(Checkpoint state, const Course& course, const Setup& setup,
                           const TrainOptions& options) {
  REEL_RETURN_IF_ERROR(CheckSameSteps(state, setup.device, options.profile, options.ranks));
  const RunConfig config = state.config;
  const Ranks& ranks = options.ranks;
  // Training knows nothing of new items.
  const Log log = course.split.log().WithItems(state.best.items);
  const Batcher batcher(course.split.On(log),
                        BatcherOptionsOf(config, state.best.features, setup.labels));
  if (course.blind_epochs == 0)
    REEL_RETURN_IF_ERROR(CheckEnoughEvents(config, course.split, batcher));
  REEL_RETURN_IF_ERROR(ranks.Connect(setup.device));
  Context context({.device = setup.device,
                   .precision = PrecisionOn(setup.device, config.precision),
                   .seed = KeyOf(config, Stream::kWeights),
                   .threads = setup.threads});
  const ContextScope scope(context);
  MemoryNeed need = EstimateMemory(config, state.best.items.size(), batcher, options);
  need.on_device.push_back(FeaturesOf(state.best));
  REEL_RETURN_IF_ERROR(ranks.Agree(CheckFits(need, ranks)));

  std::string& machine = state.machine;
  const std::string earlier = std::exchange(
      machine, Text(context.Describe(), ", in ", context.precision(),
                    ranks.size() > 1 ? Text(", on each of ", ranks.size(), " ranks") : ""));
  if (!earlier.empty() && earlier != machine && options.on_warning) {
    options.on_warning(Text("the checkpoint comes from ", earlier,
                            ", so the results may differ from an unbroken run's"));
  }
  try {
    return RunTrainingLoop(std::move(state), course, batcher, std::llround(Total(need.on_device)),
                           options);
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(
        Text(error.what(), ". The config was expected to need ", Describe(need.on_device)));
  }
}

absl::StatusOr<TrainOptions> StartSideRun(const SideRun& run, const TrainOptions& options) {
  REEL_RETURN_IF_ERROR(
      options.ranks.Agree(options.on_side_start ? options.on_side_start(run) : absl::OkStatus()));
  return TrainOptions{.branches = options.branches,
                      .on_progress = options.on_side_progress,
                      .on_warning = options.on_warning,
                      .should_stop = options.should_stop,
                      .ranks = options.ranks,
                      .losses = options.losses};
}

absl::Status OfferCheckpoint(const Checkpoint& state, const TrainOptions& options) {
  const bool saves = options.ranks.leads() && options.on_checkpoint;
  return options.ranks.Agree(saves ? options.on_checkpoint(state) : absl::OkStatus());
}

}  // namespace reel::internal
