#include "reel/train/run.h"

#include <algorithm>
#include <array>
#include <future>
#include <utility>

#include "reel/core/context.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/serve/model.h"
#include "reel/train/eval/evaluate.h"
#include "reel/train/report/html_report.h"
#include "reel/train/report/metrics_json.h"
#include "reel/train/run/provenance.h"
#include "reel/train/run/run_directory.h"
#include "reel/train/same_run.h"

namespace reel {
namespace {

namespace fs = std::filesystem;
using internal::BadInput;

// Starting a GPU takes as long as reading a large log, so the two are done side by side. What goes
// wrong here goes wrong again, and is reported, when the device is used.
std::future<void> WakeDevice(const std::string& name, int local_rank) {
  return std::async(std::launch::async, [=] {
    if (const absl::StatusOr<Device> device = FindDevice(name, local_rank);
        device.ok() && device->is_cuda())
      Context({.device = *device}).Synchronize();
  });
}

// A callback that does `first`, and then calls the user's own, if there is one.
template <typename Event, typename First>
void Prepend(std::function<absl::Status(const Event&)>& callback, First first) {
  callback = [first, then = callback](const Event& event) {
    REEL_RETURN_IF_ERROR(first(event));
    return then ? then(event) : absl::OkStatus();
  };
}

void NoteReading(const LogSource& source, const LogReading& reading, Evaluation& evaluation) {
  evaluation.protocol.filter = source.filter;
  evaluation.protocol.rows_skipped = reading.skipped;
}

absl::Status CheckAffectsEvaluation(const std::string& assignment) {
  constexpr std::array kOfTraining = {Affects::kSteps, Affects::kShape, Affects::kCourse,
                                      Affects::kSpeed, Affects::kOutput};
  RunConfig any;
  if (!ConfigSchema(any).KeyAffects(assignment.substr(0, assignment.find('=')), kOfTraining))
    return absl::OkStatus();
  return BadInput("command line: ", internal::Quoted(assignment),
                  " has no effect on a trained model; evaluation takes device, precision, threads, "
                  "data.* and evaluation.*");
}

bool Sets(const std::vector<std::string>& overrides, const char* start) {
  return std::ranges::any_of(
      overrides, [&](const std::string& assignment) { return assignment.starts_with(start); });
}

bool ReadsStandardInput(const RunConfig& config) {
  return std::ranges::count(config.data.paths, kStandardInput) > 0;
}

absl::StatusOr<RunConfig> ReadEvaluationConfig(const fs::path& directory,
                                               const std::vector<std::string>& overrides,
                                               const BranchFactories& branches) {
  for (const std::string& assignment : overrides)
    REEL_RETURN_IF_ERROR(CheckAffectsEvaluation(assignment));
  if (std::error_code error; fs::is_regular_file(directory, error))
    return BadInput(directory.string(), ": evaluation needs a run's directory, not a file");
  REEL_ASSIGN_OR_RETURN(RunConfig config,
                        ReadRunConfig(directory / kConfigFile, overrides, branches));
  if (!Sets(overrides, "data.path=") && ReadsStandardInput(config))
    return BadInput(
        directory.string(),
        ": the run read its log from standard input; set data.path, to - for the same again");
  if (!Sets(overrides, "data.path=")) return config;
  // Another log is read by the model's rules. The run's cache and columns are for its own.
  REEL_ASSIGN_OR_RETURN(const StoredModel model, ReadModelFile(directory / kModelFile));
  config.data.rules =
      std::make_shared<const LogRules>(model.rules.value_or(LogRules::Of(config.data)));
  config.data.cache.clear();
  config.data.columns = {};
  REEL_RETURN_IF_ERROR(ConfigSchema(config).OverrideEach(overrides));
  return config;
}

absl::StatusOr<Log> ReadOnEachRank(const RunConfig& config, const Ranks& ranks,
                                   LogReading& reading) {
  return ranks.Agree(
      ranks.size() > 1 && ReadsStandardInput(config)
          ? BadInput("every rank reads the log, so it must be a file, and not standard input")
          : ReadLog(config.data, reading, ranks.Threads(config.threads)));
}

absl::Status CheckKeepsWarmStart(const RunConfig& config) {
  const std::string& init_from = config.train.init_from;
  if (std::error_code error;
      !init_from.empty() &&
      fs::equivalent(ModelPathOf(init_from), ModelPathOf(config.output), error))
    return BadInput(
        "train.init_from is this run's own model, which it would replace; set another output");
  return absl::OkStatus();
}

absl::StatusOr<Evaluation> ScoreModel(const fs::path& model_file, const RunConfig& config, Log log,
                                      Device device, const BranchFactories& branches,
                                      const Ranks& ranks) {
  if (ranks.size() > 1) REEL_RETURN_IF_ERROR(internal::CheckSameLog(DigestOf(log), ranks));
  REEL_ASSIGN_OR_RETURN(const Split split, SplitLog(log, config.split));
  REEL_RETURN_IF_ERROR(
      internal::At(config.data.Name() + ": too few events", split.CheckHasTargets()));
  REEL_ASSIGN_OR_RETURN(
      const Model model,
      ranks.Agree(Model::Load(model_file,
                              {.device = device,
                               .threads = ranks.Threads(config.threads),
                               .exclude_seen = Resolve(config, split).exclude_seen == Toggle::kOn,
                               .precision = config.precision,
                               .branches = branches})));
  log = std::move(log).WithItems(model.items());
  if (log.unknown_events() == log.events())
    return BadInput(config.data.Name(), ": the model knows none of these items");

  return Evaluate(model, split, config.cutoffs,
                  {config.validation_users, config.test_users, ranks});
}

// The report of the finished run in the config's output, provided that it is this very run.
absl::StatusOr<RunReport> ReadFinishedRun(const RunConfig& config, const Log& log) {
  constexpr size_t kMostBytes = size_t{1} << 24;
  const fs::path directory = config.output;
  const auto refuse = [&](const auto&... what) {
    return absl::AlreadyExistsError(
        internal::Text(config.output, ": the directory has no checkpoint, and holds ", what...,
                       "; set another output, or pass --overwrite"));
  };
  absl::StatusOr<RunReport> report =
      ReportFromJson(internal::ReadFile(directory / kMetricsFile, kMostBytes).value_or(""));
  const auto saved = internal::SavedConfig::Read(directory / kConfigFile);
  if (!report.ok() || !saved.ok()) return refuse("a ", kMetricsFile, " that is not this run's");
  const RunConfig& before = saved->config;
  if (std::error_code error;
      before.output != config.output && !fs::equivalent(before.output, directory, error))
    return refuse("a copy of the run ", internal::Quoted(before.output));
  if (report->log_digest.empty()) return refuse("a finished run that has no digest of its log");
  if (report->log_digest != DigestOf(log).ToString())
    return refuse("a finished run of another log");

  REEL_ASSIGN_OR_RETURN(const Split split, SplitLog(log, config.split));
  RunConfig now = Resolve(internal::WithChoicesOf(before, config), split);
  // The earlier model is not read again, so its path may change.
  if (before.train.init_from.empty() != now.train.init_from.empty())
    return refuse("a finished run with another config (train.init_from has changed)");
  now.train.init_from = before.train.init_from;
  const std::string changes = internal::Changes(before, now, internal::kDecideResults);
  if (!changes.empty()) return refuse("a finished run with another config (", changes, ")");
  return report;
}

// Resumes a run that has finished, and whose checkpoint has been deleted since.
absl::StatusOr<RunReport> RecallFinishedRun(const RunConfig& config, Log log,
                                            const TrainOptions& options) {
  const Ranks& ranks = options.ranks;
  REEL_ASSIGN_OR_RETURN(RunReport report, ranks.Agree(ReadFinishedRun(config, log)));
  REEL_ASSIGN_OR_RETURN(const Device device,
                        ranks.Agree(FindDevice(config.device, ranks.local_rank())));
  const fs::path directory = config.output;
  REEL_ASSIGN_OR_RETURN(const RunConfig saved,
                        ranks.Agree(ReadRunConfig(directory / kConfigFile, {}, options.branches)));
  REEL_ASSIGN_OR_RETURN(report.evaluation,
                        ScoreModel(directory / kModelFile, internal::WithChoicesOf(saved, config),
                                   std::move(log), device, options.branches, ranks));
  if (options.on_warning)
    options.on_warning("the run has already finished, so nothing is trained or written");
  return report;
}

}  // namespace

absl::StatusOr<RunReport> TrainRun(const RunConfig& config, const RunOptions& options) {
  TrainOptions train = options.train;
  const Ranks& ranks = train.ranks;
  REEL_RETURN_IF_ERROR(ranks.Agree(CheckKeepsWarmStart(config)));
  // `auto` always finds a device, so that search can go on while the log is read.
  REEL_RETURN_IF_ERROR(
      ranks.Agree(config.device == "auto" ? absl::OkStatus() : FindDevice(config.device).status()));
  internal::RunDirectory directory(config.output, options.if_exists);
  REEL_RETURN_IF_ERROR(ranks.Agree(ranks.leads() ? directory.Claim() : absl::OkStatus()));
  std::optional<Checkpoint> checkpoint;
  bool has_finished = false;
  if (options.if_exists == IfExists::kResume) {
    REEL_ASSIGN_OR_RETURN(checkpoint, ranks.Agree(directory.LoadCheckpoint(train.on_warning)));
    train.resume = checkpoint ? &*checkpoint : nullptr;
    has_finished = !checkpoint && internal::Exists(fs::path(config.output) / kMetricsFile);
    // The others may not see the first rank's files.
    has_finished = !ranks.Gather(has_finished ? "yes" : "").front().empty();
  }

  const std::future<void> woken = WakeDevice(config.device, ranks.local_rank());
  LogReading reading;
  REEL_ASSIGN_OR_RETURN(Log log, ReadOnEachRank(config, ranks, reading));
  if (options.on_read) options.on_read(log, reading);
  const TitleSource title_source =
      ranks.leads() ? config.titles.Beside(config.data.encoding) : TitleSource();
  REEL_ASSIGN_OR_RETURN(
      const Titles titles,
      ranks.Agree(ReadTitles(title_source, {log.items(), reading.rules.keys.columns.item})));

  woken.wait();

  if (has_finished) {
    REEL_ASSIGN_OR_RETURN(RunReport report, RecallFinishedRun(config, std::move(log), train));
    NoteReading(config.data, reading, report.evaluation);
    return report;
  }

  const LogDigest digest = DigestOf(log);
  RunConfig resolved;
  Prepend(train.on_start, [&](const TrainingStart& start) {
    resolved = start.config;
    // It has been restored, and may be large.
    if (checkpoint) checkpoint->weights = checkpoint->optimizer = {};
    if (ranks.leads()) REEL_RETURN_IF_ERROR(directory.Start(resolved, digest, train.resume));
    if (checkpoint) *checkpoint = {};
    return directory.LogCurves(*start.progress.curves);
  });
  Prepend(train.on_progress,
          [&](const TrainingProgress& progress) { return directory.LogCurves(*progress.curves); });
  Prepend(train.on_best, [&](StoredModel model) {
    model.rules = reading.rules;
    return directory.SaveModel(model);
  });
  Prepend(train.on_checkpoint,
          [&](const Checkpoint& latest) { return directory.SaveCheckpoint(latest); });
  REEL_ASSIGN_OR_RETURN(TrainResult result, Train(config, log, train));

  RunReport& report = result.report;
  NoteReading(config.data, reading, report.evaluation);
  report.log_digest = digest.ToString();
  report.split_digest =
      DigestOf(Split(log, report.evaluation.protocol.periods, config.split.horizon));
  const auto finish = [&] {
    return directory.Finish(report, internal::HtmlReport({resolved, report, log, reading, titles}));
  };
  REEL_RETURN_IF_ERROR(ranks.Agree(ranks.leads() ? finish() : absl::OkStatus()));
  return report;
}

absl::StatusOr<Evaluation> EvaluateRun(const fs::path& directory,
                                       const std::vector<std::string>& overrides,
                                       const BranchFactories& branches, const Ranks& ranks) {
  REEL_ASSIGN_OR_RETURN(const RunConfig config,
                        ranks.Agree(ReadEvaluationConfig(directory, overrides, branches)));
  REEL_ASSIGN_OR_RETURN(const Device device,
                        ranks.Agree(FindDevice(config.device, ranks.local_rank())));
  LogReading reading;
  REEL_ASSIGN_OR_RETURN(Log log, ReadOnEachRank(config, ranks, reading));
  absl::StatusOr<Evaluation> scored =
      ScoreModel(directory / kModelFile, config, std::move(log), device, branches, ranks);
  if (!scored.ok()) return reading.WithColumns(scored.status());
  Evaluation evaluation = *std::move(scored);
  NoteReading(config.data, reading, evaluation);
  std::vector<std::string>& caveats = evaluation.caveats;
  if (Sets(overrides, "data.path="))
    caveats.insert(caveats.begin(), reading.warnings.begin(), reading.warnings.end());
  if (Sets(overrides, "data.split.") || Sets(overrides, "data.filter."))
    caveats.emplace_back(
        "under another split or filter than its own, the model may have been trained on some "
        "targets");
  return evaluation;
}

}  // namespace reel
