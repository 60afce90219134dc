#include "reel/cli/commands.h"

#include <iostream>

#include "reel/cli/arguments.h"
#include "reel/cli/output.h"
#include "reel/cli/process.h"
#include "reel/cli/progress.h"
#include "reel/data/read/synthetic.h"
#include "reel/train/report/metrics_json.h"
#include "reel/train/run.h"

namespace reel::cli {
namespace {

// Trains, and prints what happens.
absl::Status TrainAloud(const RunConfig& config, RunOptions options) {
  ProgressDisplay display;
  options.on_read = [&](const Log& log, const LogReading& reading) {
    PrintReading(config.data, log, reading);
  };
  options.train.on_start = [&](const TrainingStart& start) {
    StopGently();
    if (options.if_exists == IfExists::kResume && start.progress.step == 0)
      std::cerr << "There is no checkpoint yet, so the run starts afresh\n";
    return display.Start(start);
  };
  options.train.on_progress = [&](const TrainingProgress& now) { return display.Update(now); };
  options.train.on_side_start = [&](const SideRun& run) {
    StopGently();
    return display.Start(run);
  };
  options.train.on_side_progress = options.train.on_progress;
  options.train.on_warning = Warn<std::string>;
  const absl::StatusOr<RunReport> report = TrainRun(config, options);
  display.EraseBar();
  REEL_RETURN_IF_ERROR(WithAdviceToResume(report.status(), config.output, options.if_exists));
  for (const std::string& caveat : report->evaluation.caveats) Warn(caveat);
  PrintReport(*report, config.output);
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> TableFlags::After(std::vector<std::string> words) const {
  if (items) words.push_back("items.path=" + *items);
  if (users) words.push_back("users.path=" + *users);
  return words;
}

absl::Status TrainCommand::Run(const Program& program) const {
  WatchForSignals();
  REEL_ASSIGN_OR_RETURN(const Ranks ranks, Ranks::Join());
  const Arguments arguments(tables.After(words), logs, !logs.empty());
  absl::StatusOr<RunConfig> config =
      ranks.Agree(refresh ? arguments.ReadRunToRefresh(program) : arguments.ReadConfig(program));
  if (config.ok()) config->titles.path = titles.value_or(config->titles.path);
  RunOptions options = {.if_exists = refresh ? IfExists::kRefresh : IfExistsOf(overwrite, resume),
                        .train = {.branches = program.branches,
                                  .should_stop = StopWasAsked,
                                  .ranks = ranks,
                                  .profile = profile,
                                  .started = ProcessStart(),
                                  .losses = program.losses}};
  if (ranks.leads()) return config.ok() ? TrainAloud(*config, options) : config.status();

  // The first rank reports any error. If another failed too, mpirun might end it before it has.
  const auto stop_gently = [](const auto& /*start*/) {
    StopGently();
    return absl::OkStatus();
  };
  options.train.on_start = stop_gently;
  options.train.on_side_start = stop_gently;
  if (config.ok()) TrainRun(*config, options).IgnoreError();
  return absl::OkStatus();
}

absl::Status EvaluateCommand::Run(const Program& program) const {
  std::vector<std::string> keys = tables.After(overrides);
  if (log) keys.push_back("data.path=" + *log);
  REEL_ASSIGN_OR_RETURN(const Ranks ranks, Ranks::Join());
  const absl::StatusOr<Evaluation> result = EvaluateRun(run, keys, program.branches, ranks);
  if (!ranks.leads()) return absl::OkStatus();  // as in training
  REEL_RETURN_IF_ERROR(result.status());
  const Evaluation& evaluation = *result;
  ExplainCpu(ReadStoredConfig(std::filesystem::path(run) / kConfigFile, keys)
                 .value_or(RunConfig())
                 .device);
  for (const std::string& caveat : evaluation.caveats) Warn(caveat);
  if (json) {
    std::cout << ToJson(evaluation);
  } else {
    PrintEvaluation(evaluation);
  }
  return absl::OkStatus();
}

absl::Status GenerateCommand::Run(const Program& /*program*/) const {
  REEL_ASSIGN_OR_RETURN(const SyntheticLogOptions options,
                        WithOverrides(SyntheticLogOptions(), overrides));
  WriteSyntheticLog(options, std::cout);
  return absl::OkStatus();
}

absl::Status KeysCommand::Run(const Program& program) {
  RunConfig config = BlankConfig(program.branches, program.losses);
  std::cout << ConfigSchema(config).ToMarkdown() << "\nOnly for `reel sweep`:\n\n"
            << SweepKeysAsMarkdown();
  return absl::OkStatus();
}

}  // namespace reel::cli
