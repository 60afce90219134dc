#include "reel/train/run/train_into.h"

#include <algorithm>
#include <future>
#include <utility>

#include "reel/core/context.h"
#include "reel/core/internal/status.h"
#include "reel/train/report/html_report.h"
#include "reel/train/trainer.h"

namespace reel::internal {
namespace {

// Starting a GPU takes as long as reading a large log, so the two are done side by side. What goes
// wrong here goes wrong again, and is reported, when the device is used.
std::future<void> WakeDevice(const std::string& name, int local_rank) {
  return std::async(std::launch::async, [=] {
    if (const absl::StatusOr<Device> device = FindDevice(name, local_rank);
        device.ok() && device->is_cuda())
      Context({.device = *device}).Synchronize();
  });
}

// Those of the report's examples, from the table of items unless another gave them.
Titles TitlesFor(const Evaluation& evaluation, const RunInput& input) {
  if (!input.titles.empty() || input.reading.tables.empty()) return input.titles;
  std::map<std::string_view, std::string> shown;
  const auto show = [&](const std::string& id) { shown[PlainSpelling(id)] = id; };
  for (const Example& example : evaluation.examples) {
    show(example.target);
    std::ranges::for_each(example.latest, show);
    std::ranges::for_each(example.recommended, show);
  }
  Titles titles;
  input.reading.tables.front().ForEachTitle([&](std::string_view id, std::string_view title) {
    if (const auto found = shown.find(PlainSpelling(id)); found != shown.end())
      titles.emplace(found->second, title);
  });
  return titles;
}

// A callback that does `first`, and then calls the user's own, if there is one.
template <typename Event, typename First>
void Prepend(std::function<absl::Status(const Event&)>& callback, First first) {
  callback = [first, then = callback](const Event& event) {
    REEL_RETURN_IF_ERROR(first(event));
    return then ? then(event) : absl::OkStatus();
  };
}

}  // namespace

void NoteReading(const LogSource& source, const LogReading& reading, Evaluation& evaluation) {
  evaluation.protocol.filter = source.filter;
  evaluation.protocol.rows_skipped = reading.skipped;
}

bool ReadsStandardInput(const RunConfig& config) {
  return std::ranges::count(config.data.paths, kStandardInput) > 0;
}

absl::StatusOr<Log> ReadOnEachRank(const RunConfig& config, const Ranks& ranks,
                                   LogReading& reading) {
  return ranks.Agree(
      ranks.size() > 1 && ReadsStandardInput(config)
          ? BadInput("every rank reads the log, so it must be a file, and not standard input")
          : ReadLogAndTables(config, reading, ranks.Threads(config.threads)));
}

absl::StatusOr<RunInput> RunInput::Read(const RunConfig& config, const RunOptions& options) {
  const Ranks& ranks = options.train.ranks;
  const std::future<void> woken = WakeDevice(config.device, ranks.local_rank());
  RunInput input;
  REEL_ASSIGN_OR_RETURN(input.log, ReadOnEachRank(config, ranks, input.reading));
  if (options.on_read) options.on_read(input.log, input.reading);
  const TitleSource source =
      ranks.leads() ? config.titles.Beside(config.data.encoding) : TitleSource();
  REEL_ASSIGN_OR_RETURN(
      input.titles,
      ranks.Agree(ReadTitles(source, {input.log.items(), input.reading.rules.keys.columns.item})));
  woken.wait();
  return input;
}

absl::StatusOr<RunReport> TrainInto(RunDirectory& directory, const RunConfig& config,
                                    const RunInput& input, std::optional<Checkpoint> checkpoint,
                                    TrainOptions train) {
  const Ranks& ranks = train.ranks;
  const LogDigest digest = DigestOf(input.log);
  train.resume = checkpoint ? &*checkpoint : nullptr;
  // What config.yaml holds. It is written before the first trial, and again after the last.
  std::optional<RunConfig> written;
  const auto write_config = [&](const RunConfig& latest) {
    const bool started = std::exchange(written, latest).has_value();
    if (!ranks.leads()) return absl::OkStatus();
    return started ? directory.Settle(latest, digest)
                   : directory.Start(latest, digest, train.resume);
  };
  Prepend(train.on_side_start, [&](const SideRun& run) {
    return written ? absl::OkStatus() : write_config(run.config);
  });
  Prepend(train.on_start, [&](const TrainingStart& start) {
    // It has been restored, and may be large.
    if (checkpoint) checkpoint->weights = checkpoint->optimizer = {};
    REEL_RETURN_IF_ERROR(write_config(start.config));
    if (checkpoint) *checkpoint = {};
    return directory.LogCurves(*start.progress.curves);
  });
  Prepend(train.on_progress,
          [&](const TrainingProgress& progress) { return directory.LogCurves(*progress.curves); });
  const auto with_rules = [&](StoredModel model) {
    model.rules = input.reading.rules;
    return model;
  };
  Prepend(train.on_best,
          [&](const StoredModel& model) { return directory.SaveModel(with_rules(model)); });
  Prepend(train.on_checkpoint,
          [&](const Checkpoint& latest) { return directory.SaveCheckpoint(latest); });
  REEL_ASSIGN_OR_RETURN(TrainResult result, Train(config, input.log, train));

  RunReport& report = result.report;
  NoteReading(config.data, input.reading, report.evaluation);
  report.log_digest = digest.ToString();
  report.split_digest = DigestOf(Split(input.log, report.evaluation.protocol.split));
  const auto finish = [&] {
    if (result.evaluated)
      REEL_RETURN_IF_ERROR(
          directory.SaveRefit(with_rules(*result.evaluated), with_rules(result.model)));
    return directory.Finish(report,
                            HtmlReport({written.value_or(config), report, input.log, input.reading,
                                        TitlesFor(report.evaluation, input)}));
  };
  REEL_RETURN_IF_ERROR(ranks.Agree(ranks.leads() ? finish() : absl::OkStatus()));
  return report;
}

}  // namespace reel::internal
