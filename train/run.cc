#include "reel/train/run.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <future>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <unistd.h>

#include "reel/core/context.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/serve/model.h"

namespace reel {
namespace {

namespace fs = std::filesystem;
using internal::BadInput;

class RunDirectory {
 public:
  RunDirectory(fs::path path, IfExists if_exists)
      : path_(std::move(path)), config_path_(path_ / kConfigFile), if_exists_(if_exists) {}

  RunDirectory(const RunDirectory&) = delete;
  RunDirectory& operator=(const RunDirectory&) = delete;

  // A run that ends without a model leaves nothing in the way of another try.
  ~RunDirectory() {
    if (claimed_ && !has_model_) unlink(config_path_.c_str());
  }

  absl::Status CheckFree() const {
    std::error_code error;
    if (!fs::exists(path_, error)) return absl::OkStatus();
    if (!fs::is_directory(path_, error))
      return BadInput(path_.string(), ": output is not a directory");
    if (if_exists_ == IfExists::kOverwrite || fs::is_empty(path_, error)) return absl::OkStatus();
    return Taken();
  }

  // Finds out now, and not after the first epochs, whether the run can be saved. A directory
  // without a config gets this run's at once, which turns other runs away.
  absl::Status Open(RunConfig resolved) {
    std::error_code error;
    fs::create_directories(path_, error);
    if (error) return internal::FileError(path_, "create the directory", error.value());
    if (access(path_.c_str(), W_OK) != 0) return internal::FileError(path_, "write", errno);
    resolved.data.path = fs::absolute(resolved.data.path, error).lexically_normal().string();
    config_yaml_ = ConfigSchema(resolved).ToYaml();

    const int file = open(config_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0 && errno != EEXIST) return internal::FileError(config_path_, "write", errno);
    if (file < 0) return if_exists_ == IfExists::kOverwrite ? absl::OkStatus() : Taken();
    close(file);
    claimed_ = true;
    return internal::WriteFileAtomically(config_path_, config_yaml_);
  }

  // The first model displaces what an earlier run left.
  absl::Status SaveModel(const StoredModel& model) {
    REEL_RETURN_IF_ERROR(WriteModelFile(path_ / kModelFile, model));
    if (std::exchange(has_model_, true)) return absl::OkStatus();
    std::error_code error;
    fs::remove(path_ / kMetricsFile, error);
    if (error) return internal::FileError(path_ / kMetricsFile, "remove", error.value());
    return claimed_ ? absl::OkStatus() : internal::WriteFileAtomically(config_path_, config_yaml_);
  }

  absl::Status SaveReport(const RunReport& report) const {
    return internal::WriteFileAtomically(path_ / kMetricsFile, ToJson(report));
  }

 private:
  absl::Status Taken() const {
    return absl::AlreadyExistsError(
        path_.string() + ": the directory is not empty; set another output, or pass --overwrite");
  }

  fs::path path_;
  fs::path config_path_;
  IfExists if_exists_;
  std::string config_yaml_;
  bool claimed_ = false;
  bool has_model_ = false;
};

// Starting a GPU takes as long as reading a large log, so the two are done side by side. What goes
// wrong here goes wrong again, and is reported, when the device is used.
std::future<void> WakeDevice(const std::string& name) {
  return std::async(std::launch::async, [name] {
    if (const absl::StatusOr<Device> device = FindDevice(name); device.ok() && device->is_cuda())
      Context({.device = *device}).Synchronize();
  });
}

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
  const std::future<void> woken = WakeDevice(config.device);
  REEL_ASSIGN_OR_RETURN(const Log log, ReadLog(config.data));
  woken.wait();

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
  REEL_ASSIGN_OR_RETURN(const RunConfig config,
                        ReadRunConfig(directory / kConfigFile, overrides, branches));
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

  Evaluation evaluation = EvaluateBaseline(log, model.config(), exclude_seen, config.cutoffs);
  if (evaluation.protocol.users_evaluated == 0) {
    return BadInput(config.data.path,
                    ": too few events: no user has the three that evaluation needs");
  }
  if (log.unknown_events() == log.events())
    return BadInput(config.data.path, ": the model knows none of these items");
  evaluation.caveats = model.CaveatsOn(log);
  const auto score = [&](HeldOut part) {
    const HeldOutEvents events = HoldOut(log, part);
    return Summarize(model.Rank(events.histories, events.targets), config.cutoffs);
  };
  evaluation.validation = score(HeldOut::kValidation);
  evaluation.test = score(HeldOut::kTest);
  return evaluation;
}

}  // namespace reel
