// The new run is an ordinary one in a hidden folder of the old, where it can be stopped and
// resumed. Once it has finished, its files take the places of the old ones at one stroke.
#include "reel/train/run/refresh.h"

#include <numeric>
#include <utility>

#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/train/run/train_into.h"
#include "reel/train/same_run.h"
#include "reel/train/warm_start.h"

namespace reel::internal {
namespace {

namespace fs = std::filesystem;

int64_t SumOf(const std::vector<int64_t>& counts) {
  return std::reduce(counts.begin(), counts.end());
}

// Whether `log` has at least half of the events that the model learnt from.
bool HasMostOf(const StoredModel& model, const Log& log) {
  int64_t learnt = 0;
  for (const TrainedEvents::Mark& mark : model.trained.marks()) learnt += mark.events;
  return learnt > 0 && 2 * SumOf(model.trained.CountsIn(log)) >= learnt;
}

// The config of the run that replaces the one in its output.
absl::StatusOr<RunConfig> NextConfig(RunConfig config, const Log& log) {
  const fs::path file = fs::path(config.output) / kModelFile;
  REEL_ASSIGN_OR_RETURN(StoredModel model, ReadModelFile(file));
  // Format 1 could not refit, and learning the newest events is what a refresh is for.
  if (model.trained.empty()) config.train.refit = true;
  RecoverTrainedEvents(file, model);
  config.train.init_from = HasMostOf(model, log) ? "" : config.output;
  return config;
}

absl::Status ClaimRun(OutputDirectory& directory) {
  if (!Exists(directory / kModelFile) || !Exists(directory / kConfigFile))
    return BadInput(directory.path().string(), ": there is no run with a model to refresh");
  return directory.Claim(/*must_be_empty=*/false);
}

// Removes what earlier refreshes left, but for `kept`.
void RemoveOthers(const fs::path& folder, const std::string& kept) {
  std::error_code ignored;
  for (const std::string& name : NamesIn(folder)) {
    if (name != kept) fs::remove_all(folder / name, ignored);
  }
  fs::remove(folder, ignored);
}

absl::Status Replace(const OutputDirectory& directory, const fs::path& fresh) {
  std::vector<std::string> names = FilesOfAnyRun(directory.path());
  for (const std::string& name : FilesOfAnyRun(fresh)) {
    if (!Exists(fresh / name)) continue;
    // The new run stays whole meanwhile, where there are links.
    std::error_code error;
    fs::create_hard_link(fresh / name, directory.Draft(name), error);
    if (error) REEL_RETURN_IF_ERROR(RenameDurably(fresh / name, directory.Draft(name)));
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return directory.PublishTogether(names);
}

}  // namespace

absl::StatusOr<RunReport> RefreshRun(RunConfig config, const RunOptions& options) {
  const Ranks& ranks = options.train.ranks;
  const auto on_first_rank = [&](const auto& work) {
    return ranks.Agree(ranks.leads() ? work() : absl::OkStatus());
  };
  OutputDirectory directory(config.output);
  REEL_RETURN_IF_ERROR(on_first_rank([&] { return ClaimRun(directory); }));
  REEL_ASSIGN_OR_RETURN(const RunInput input, RunInput::Read(config, options));
  REEL_ASSIGN_OR_RETURN(config, ranks.Agree(NextConfig(config, input.log)));

  const fs::path folder = directory.Refreshes();
  const std::string name =
      HashOf(DigestOf(input.log).ToString() + LinesThat(kDecideResults, config));
  if (ranks.leads()) RemoveOthers(folder, name);
  absl::StatusOr<RunReport> report = [&]() -> absl::StatusOr<RunReport> {
    RunDirectory fresh(folder / name, IfExists::kResume);
    REEL_RETURN_IF_ERROR(on_first_rank([&] { return fresh.Claim(); }));
    REEL_ASSIGN_OR_RETURN(std::optional<Checkpoint> checkpoint,
                          ranks.Agree(fresh.LoadCheckpoint(options.train.on_warning)));
    return TrainInto(fresh, config, input, std::move(checkpoint), options.train);
  }();
  if (!report.ok()) return report;
  REEL_RETURN_IF_ERROR(on_first_rank([&] { return Replace(directory, folder / name); }));
  if (ranks.leads()) RemoveOthers(folder, "");
  return report;
}

}  // namespace reel::internal
