#include "reel/cli/commands.h"

#include <iostream>

#include "reel/cli/arguments.h"
#include "reel/cli/output.h"
#include "reel/cli/process.h"
#include "reel/cli/progress.h"
#include "reel/data/synthetic.h"
#include "reel/train/run.h"

namespace reel::cli {

absl::Status TrainCommand::Run() const {
  WatchForSignals();
  const Arguments arguments(words, logs, !logs.empty());
  REEL_ASSIGN_OR_RETURN(RunConfig config, arguments.ReadConfig());
  config.titles.path = titles.value_or(config.titles.path);

  ProgressDisplay display;
  const auto on_start = [&](const TrainingStart& start) {
    StopGently();
    if (resume && start.progress.step == 0)
      std::cerr << "There is no checkpoint yet, so the run starts afresh\n";
    return display.Start(start);
  };
  RunOptions options = {
      .on_read = [&](const Log& log,
                     const LogReading& reading) { PrintReading(config.data, log, reading); },
      .train = {.on_start = on_start,
                .on_progress = [&](const TrainingProgress& now) { return display.Update(now); },
                .on_warning = Warn<std::string>,
                .should_stop = StopWasAsked,
                .profile = profile,
                .started = ProcessStart()}};
  if (overwrite || resume) options.if_exists = resume ? IfExists::kResume : IfExists::kOverwrite;
  const absl::StatusOr<RunReport> report = TrainRun(config, options);
  display.EraseBar();
  if (absl::IsCancelled(report.status())) {
    return absl::CancelledError(internal::Text(report.status().message(),
                                               "; the checkpoint is saved in ", config.output,
                                               ", and --resume goes on from it"));
  }
  REEL_RETURN_IF_ERROR(report.status());
  for (const std::string& caveat : report->evaluation.caveats) Warn(caveat);
  PrintReport(*report, config.output);
  return absl::OkStatus();
}

absl::Status EvaluateCommand::Run() const {
  std::vector<std::string> keys = overrides;
  if (log) keys.push_back("data.path=" + *log);
  REEL_ASSIGN_OR_RETURN(const Evaluation evaluation, EvaluateRun(run, keys));
  for (const std::string& caveat : evaluation.caveats) Warn(caveat);
  if (json) {
    std::cout << ToJson(evaluation);
  } else {
    PrintEvaluation(evaluation);
  }
  return absl::OkStatus();
}

absl::Status GenerateCommand::Run() const {
  REEL_ASSIGN_OR_RETURN(const SyntheticLogOptions options,
                        WithOverrides(SyntheticLogOptions(), overrides));
  WriteSyntheticLog(options, std::cout);
  return absl::OkStatus();
}

absl::Status KeysCommand::Run() {
  RunConfig config;
  std::cout << ConfigSchema(config).ToMarkdown();
  return absl::OkStatus();
}

}  // namespace reel::cli
