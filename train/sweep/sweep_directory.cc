#include "reel/train/sweep/sweep_directory.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "reel/core/internal/checksum.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/core/internal/yaml.h"
#include "reel/train/run/provenance.h"
#include "reel/train/same_run.h"
#include "reel/train/sweep/sweep_table.h"

namespace reel::internal {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* kRecord = ".json";
constexpr const char* kCheckpoint = ".safetensors";
constexpr size_t kHashDigits = 16;
constexpr size_t kMostBytes = size_t{1} << 30;

// What a run's validations depend on.
Json SettingsOf(RunConfig config) { return ValuesThat(kDecideResults, std::move(config)); }

std::string RecordText(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json RecordOf(const RunConfig& config, const TrialRun& run) {
  Json validation = Json::array();
  for (const ValidationPoint& point : run.curves.validation) {
    Json& entry = validation.emplace_back(Json{{"epoch", point.epoch}, {"step", point.step}});
    for (const Metric& metric : point.metrics.all) entry[metric.Key()] = metric.value;
  }
  return {{"finished", run.finished},
          {"seconds", run.seconds},
          {"validation", validation},
          {"config", SettingsOf(config)}};
}

absl::StatusOr<TrialRun> ReadRun(const fs::path& path, const RunConfig& config) {
  REEL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMostBytes));
  try {
    const Json json = Json::parse(text);
    TrialRun run = {
        .seed = config.train.seed, .finished = json.at("finished"), .seconds = json.at("seconds")};
    for (const Json& entry : json.at("validation")) {
      const int64_t epoch = std::clamp<int64_t>(entry.at("epoch"), 1, config.train.epochs);
      Metrics metrics = config.BlankMetrics();
      for (Metric& metric : metrics.all) {
        const Json& value = entry.at(metric.Key());
        metric.value = value.is_null() ? kUndefined : value.get<double>();
      }
      run.curves.validation.push_back({entry.at("step"), epoch, metrics});
    }
    if (!run.curves.validation.empty()) return run;
    return BadInput(path.string(), ": it has no validation");
  } catch (const Json::exception& error) {
    return BadInput(path.string(), ": not the record of a run: ", Quoted(error.what()));
  }
}

bool IsFileOfRun(std::string_view name) {
  constexpr size_t kStem = 2 * kHashDigits + 1;
  return name.find_first_not_of("0123456789abcdef-") == kStem && name[kHashDigits] == '-' &&
         (name.substr(kStem) == kRecord || name.substr(kStem) == kCheckpoint);
}

// Whether `file` is the record of a run with these `settings`. It may lack newer keys.
bool Records(const fs::path& file, const Json& settings) {
  if (file.extension() != kRecord) return false;
  const Json record = Json::parse(ReadFile(file, kMostBytes).value_or(""), nullptr, false);
  if (!record.contains("config") || record["config"].empty()) return false;
  Json updated = settings;
  updated.merge_patch(record["config"]);
  return updated == settings;
}

}  // namespace

absl::Status SweepDirectory::Claim(IfExists if_exists) {
  REEL_RETURN_IF_ERROR(directory_.Claim(if_exists == IfExists::kRefuse));
  RunConfig base = base_;
  REEL_RETURN_IF_ERROR(
      At(Text("the sweep's ", kSweepBestFile), CheckYamlSize(ConfigSchema(base).ToYaml())));
  has_old_files_ = if_exists == IfExists::kOverwrite;
  for (const std::string& name : NamesIn(runs_)) {
    if (IsFileOfRun(name)) found_.push_back(name);
    if (IsFileOfRun(DraftedName(name))) REEL_RETURN_IF_ERROR(RemoveFile(runs_ / name));
  }
  if (!has_old_files_) REEL_RETURN_IF_ERROR(CheckOwnsResults());
  if (found_.empty()) return absl::OkStatus();
  for (const std::string& name : NamesIn(directory_.path())) {
    if (DraftedName(name) == kSweepResultsFile || DraftedName(name) == kSweepBestFile)
      REEL_RETURN_IF_ERROR(RemoveFile(directory_ / name));
  }
  return absl::OkStatus();
}

absl::Status SweepDirectory::CheckOwnsResults() const {
  constexpr const char* kWhy = "it is not what the sweep's saved runs led to";
  const fs::path table = directory_ / kSweepResultsFile;
  if (Exists(table) && (found_.empty() || !IsSweepTable(ReadFile(table, kMostBytes).value_or(""))))
    return directory_.RefuseToReplace(kSweepResultsFile, kWhy);
  if (!Exists(directory_ / kSweepBestFile)) return absl::OkStatus();
  absl::StatusOr<SavedConfig> best = SavedConfig::Read(directory_ / kSweepBestFile);
  if (best.ok() && !best->has_comments &&
      best->config.model.parts.AdoptLike("model", base_.model.parts).ok() &&
      best->config.loss.parts.AdoptLike("loss", base_.loss.parts).ok()) {
    // A damaged record still has its name, and one from an earlier train.init_from its settings.
    const std::string end = RunOf(best->config).record.filename().string().substr(log_name_.size());
    const Json settings = Json::parse(RecordText(SettingsOf(best->config)));
    const auto is_its_record = [&](const std::string& name) {
      return name.ends_with(end) || Records(runs_ / name, settings);
    };
    if (std::ranges::any_of(found_, is_its_record)) return absl::OkStatus();
  }
  return directory_.RefuseToReplace(kSweepBestFile, kWhy);
}

void SweepDirectory::SetLog(const Log& log) {
  log_name_ = HashOf(DigestOf(log).ToString());
  const auto is_of_this_log = [&](const std::string& name) { return name.starts_with(log_name_); };
  if (warn_ && !has_old_files_ && !found_.empty() && std::ranges::none_of(found_, is_of_this_log))
    warn_("the log has changed, so every trial is trained again");
}

SweepDirectory::Run SweepDirectory::RunOf(const RunConfig& config) const {
  std::string decisive = RecordText(SettingsOf(config));
  // If it cannot be read, training says so.
  if (!config.train.init_from.empty())
    decisive +=
        Checksum().Add(ReadFile(ModelPathOf(config.train.init_from)).value_or("")).ToString();
  const std::string stem = runs_ / Text(log_name_, '-', HashOf(decisive));
  return {.config = config, .record = stem + kRecord, .checkpoint = stem + kCheckpoint};
}

template <typename T>
std::optional<T> SweepDirectory::IfWhole(const fs::path& path,
                                         const std::function<absl::StatusOr<T>()>& read) const {
  if (has_old_files_ || !Exists(path)) return std::nullopt;
  absl::StatusOr<T> contents = read();
  if (contents.ok()) return *std::move(contents);
  if (warn_) warn_(Text(contents.status().message(), "; that run starts afresh"));
  return std::nullopt;
}

std::optional<TrialRun> SweepDirectory::Recall(const Run& run) const {
  return IfWhole<TrialRun>(run.record, [&] { return ReadRun(run.record, run.config); });
}

std::optional<Checkpoint> SweepDirectory::LoadCheckpoint(const Run& run) const {
  return IfWhole<Checkpoint>(run.checkpoint, [&] { return ReadCheckpoint(run.checkpoint); });
}

absl::Status SweepDirectory::PrepareToSave() {
  if (std::exchange(has_old_files_, false)) {
    // With no drafts, this removes the two. The runs that remain meanwhile are true of any sweep.
    REEL_RETURN_IF_ERROR(directory_.PublishTogether({kSweepBestFile, kSweepResultsFile}));
    for (const std::string& name : found_) REEL_RETURN_IF_ERROR(RemoveFile(runs_ / name));
  }
  std::error_code error;
  fs::create_directory(runs_, error);
  return error ? FileError(runs_, "create the directory", error.value()) : absl::OkStatus();
}

absl::Status SweepDirectory::SaveCheckpoint(const Run& run, const Checkpoint& checkpoint) {
  REEL_RETURN_IF_ERROR(PrepareToSave());
  return WriteCheckpoint(run.checkpoint, checkpoint);
}

absl::Status SweepDirectory::SaveRun(const Run& run, const TrialRun& result) {
  REEL_RETURN_IF_ERROR(PrepareToSave());
  REEL_RETURN_IF_ERROR(WriteFileAtomically(run.record, RecordText(RecordOf(run.config, result))));
  return RemoveFile(run.checkpoint);
}

absl::Status SweepDirectory::SaveResults(std::span<const TrialResult> results) const {
  RunConfig best = results.front().trial.config;
  best.output = directory_ / "best";
  best.data = base_.data;
  best.train.seed = results.front().runs.front().seed;
  REEL_RETURN_IF_ERROR(
      WriteFileAtomically(directory_.Draft(kSweepBestFile), ConfigSchema(best).ToYaml()));
  REEL_RETURN_IF_ERROR(
      WriteFileAtomically(directory_.Draft(kSweepResultsFile), SweepTable(results)));
  return directory_.PublishTogether({kSweepBestFile, kSweepResultsFile});
}

}  // namespace reel::internal
