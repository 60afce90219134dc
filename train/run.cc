#include "reel/train/run.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include <unistd.h>

#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/serve/model.h"

namespace reel {
namespace {

namespace fs = std::filesystem;
using internal::BadInput;

class RunDirectory {
 public:
  RunDirectory(fs::path path, IfExists if_exists) : path_(std::move(path)), if_exists_(if_exists) {}

  absl::Status CheckFree() const {
    std::error_code error;
    if (!fs::exists(path_, error)) return absl::OkStatus();
    if (!fs::is_directory(path_, error))
      return BadInput(path_.string(), ": output is not a directory");
    if (if_exists_ == IfExists::kOverwrite || fs::is_empty(path_, error)) return absl::OkStatus();
    return absl::AlreadyExistsError(
        path_.string() + ": the directory is not empty; set another output, or pass --overwrite");
  }

  // Finds out now, and not after the first epochs, whether the run can be saved. A fresh directory
  // gets its config at once, which turns away another run that is started on it later.
  absl::Status Open(RunConfig resolved) {
    REEL_RETURN_IF_ERROR(CheckFree());
    std::error_code error;
    fs::create_directories(path_, error);
    if (error) return internal::FileError(path_, "create the directory", error.value());
    if (access(path_.c_str(), W_OK) != 0) return internal::FileError(path_, "write", errno);
    resolved.data.path = fs::absolute(resolved.data.path, error).lexically_normal().string();
    config_yaml_ = ConfigSchema(resolved).ToYaml();
    return fs::is_empty(path_, error) ? TakeOver() : absl::OkStatus();
  }

  absl::Status SaveModel(const StoredModel& model) {
    REEL_RETURN_IF_ERROR(WriteModelFile(path_ / kModelFile, model));
    return taken_over_ ? absl::OkStatus() : TakeOver();
  }

  absl::Status SaveReport(const RunReport& report) const {
    return internal::WriteFileAtomically(path_ / kMetricsFile, ToJson(report));
  }

 private:
  absl::Status TakeOver() {
    taken_over_ = true;
    std::error_code error;
    fs::remove(path_ / kMetricsFile, error);
    if (error) return internal::FileError(path_ / kMetricsFile, "remove", error.value());
    return internal::WriteFileAtomically(path_ / kConfigFile, config_yaml_);
  }

  fs::path path_;
  IfExists if_exists_;
  std::string config_yaml_;
  bool taken_over_ = false;
};

absl::Status CheckAffectsEvaluation(const std::string& assignment) {
  constexpr std::array kPrefixes = {"model.", "loss.", "train.", "output="};
  if (std::ranges::none_of(kPrefixes,
                           [&](const char* prefix) { return assignment.starts_with(prefix); })) {
    return absl::OkStatus();
  }
  return BadInput("command line: ", internal::Quoted(assignment),
                  " has no effect on a trained model; evaluation takes device, precision, threads, "
                  "data.* and evaluation.*");
}

}  // namespace

absl::StatusOr<RunReport> TrainRun(const RunConfig& config, IfExists if_exists,
                                   const TrainOptions& options) {
  RunDirectory directory(config.output, if_exists);
  REEL_RETURN_IF_ERROR(directory.CheckFree());
  REEL_ASSIGN_OR_RETURN(const Log log, ReadLog(config.data));

  TrainOptions saving = options;
  saving.on_start = [&](const TrainingStart& start) {
    REEL_RETURN_IF_ERROR(directory.Open(start.config));
    return options.on_start ? options.on_start(start) : absl::OkStatus();
  };
  saving.on_best = [&](const StoredModel& model) {
    REEL_RETURN_IF_ERROR(directory.SaveModel(model));
    return options.on_best ? options.on_best(model) : absl::OkStatus();
  };
  REEL_ASSIGN_OR_RETURN(const TrainResult result, Train(config, log, saving));
  REEL_RETURN_IF_ERROR(directory.SaveReport(result.report));
  return result.report;
}

absl::StatusOr<Evaluation> EvaluateRun(const fs::path& directory,
                                       const std::vector<std::string>& overrides,
                                       const BranchFactories& branches) {
  for (const std::string& assignment : overrides)
    REEL_RETURN_IF_ERROR(CheckAffectsEvaluation(assignment));
  REEL_ASSIGN_OR_RETURN(const RunConfig config, ReadRunConfig(directory / kConfigFile, overrides));
  REEL_ASSIGN_OR_RETURN(const Device device, FindDevice(config.device));
  REEL_ASSIGN_OR_RETURN(Log log, ReadLog(config.data));
  const bool exclude_seen = Resolve(config, log).exclude_seen == Toggle::kOn;
  REEL_ASSIGN_OR_RETURN(const Model model, Model::Load(directory / kModelFile,
                                                       {.device = device,
                                                        .threads = static_cast<int>(config.threads),
                                                        .exclude_seen = exclude_seen,
                                                        .precision = config.precision,
                                                        .branches = branches}));
  log = std::move(log).WithItems(model.items());

  Evaluation evaluation = EvaluateBaseline(log, exclude_seen, config.cutoffs);
  if (evaluation.protocol.users_evaluated == 0) {
    return BadInput(config.data.path,
                    ": too few events: no user has the three that evaluation needs");
  }
  const auto score = [&](HeldOut part) {
    const HeldOutEvents events = HoldOut(log, part);
    return Summarize(model.Rank(events.histories, events.targets), config.cutoffs);
  };
  evaluation.validation = score(HeldOut::kValidation);
  evaluation.test = score(HeldOut::kTest);
  return evaluation;
}

}  // namespace reel
