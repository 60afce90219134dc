#include "reel/train/internal/sweep_directory.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/core/random.h"
#include "reel/train/internal/resume.h"

namespace reel::internal {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* kRecord = ".json";
constexpr const char* kCheckpoint = ".safetensors";
constexpr size_t kHashDigits = 16;

// A CRC has too few bits to tell thousands of runs apart.
std::string HashOf(const std::string& text) {
  uint64_t hash = 0;
  for (const unsigned char byte : text) hash = RandomBits(hash, byte);
  return absl::StrFormat("%0*x", kHashDigits, hash);
}

// What a run's validations depend on.
Json SettingsOf(RunConfig config) {
  Json settings = Json::object();
  for (const auto& [key, value] : ConfigSchema(config).Values()) {
    if (DecidesTraining(key) || key == "precision" || key == "train.eval_every" ||
        key == "train.patience" || key == "train.init_from")
      settings[key] = value;
  }
  return settings;
}

std::string Dump(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json JsonOf(const RunConfig& config, const TrialRun& run) {
  Json validation = Json::array();
  for (const ValidationPoint& point : run.curves.validation) {
    Json& entry = validation.emplace_back(Json{{"epoch", point.epoch}, {"step", point.step}});
    for (const MetricsAtK& at : point.metrics) {
      for (const auto& [metric, value] : at.Named()) entry[absl::AsciiStrToLower(metric)] = value;
    }
  }
  return {{"finished", run.finished},
          {"seconds", run.seconds},
          {"validation", validation},
          {"config", SettingsOf(config)}};
}

absl::StatusOr<TrialRun> ReadRun(const fs::path& path, const RunConfig& config) {
  constexpr size_t kMostBytes = size_t{1} << 30;
  REEL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMostBytes));
  try {
    const Json json = Json::parse(text);
    TrialRun run = {
        .seed = config.train.seed, .finished = json.at("finished"), .seconds = json.at("seconds")};
    for (const Json& entry : json.at("validation")) {
      const int64_t epoch = std::clamp<int64_t>(entry.at("epoch"), 1, config.train.epochs);
      Metrics metrics;
      for (const int64_t k : config.cutoffs) {
        const auto at = [&](const char* metric) -> double {
          return entry.at(Text(metric, '@', k));
        };
        metrics.push_back({k, at("hr"), at("ndcg"), at("mrr"),
                           config.split.horizon > 1 ? std::optional(at("recall")) : std::nullopt});
      }
      run.curves.validation.push_back({entry.at("step"), epoch, metrics});
    }
    if (!run.curves.validation.empty()) return run;
    return BadInput(path.string(), ": it has no validation");
  } catch (const Json::exception& error) {
    return BadInput(path.string(), ": not the record of a run: ", Quoted(error.what()));
  }
}

// Those that a sweep has written, or was writing.
std::vector<fs::path> FilesOfRuns(const fs::path& directory) {
  std::error_code error;
  std::vector<fs::path> files = {fs::directory_iterator(directory / kSweepRunsDirectory, error),
                                 fs::directory_iterator()};
  std::erase_if(files, [](const fs::path& file) {
    const std::string name = file.filename();
    return name.find_first_not_of("0123456789abcdef-") != 2 * kHashDigits + 1 ||
           name[kHashDigits] != '-';
  });
  return files;
}

void WriteRow(const std::vector<std::string>& cells, std::ostream& out) {
  for (const std::string& cell : cells) {
    if (&cell != cells.data()) out << ',';
    cell.find_first_of(",\"\r\n") == std::string::npos ? out << cell
                                                       : out << std::quoted(cell, '"', '"');
  }
  out << '\n';
}

std::string ToCsv(std::span<const TrialResult> results) {
  const TrialResult& best = results.front();
  const bool has_variants = !best.trial.variant.empty();
  std::vector<std::string> heads = {"rank", "trial", "status"};
  if (has_variants) heads.emplace_back("variant");
  for (const auto& [key, value] : best.trial.values) heads.push_back(key);
  for (const TrialResult::Spread& spread : best.Spreads()) {
    const std::string metric = absl::AsciiStrToLower(spread.metric);
    heads.insert(heads.end(), {metric, metric + "_sd"});
  }
  heads.insert(heads.end(), {"seeds", "best_epoch", "seconds", "error"});

  std::ostringstream csv;
  WriteRow(heads, csv);
  for (const TrialResult& result : results) {
    std::vector<std::string> cells = {Text(&result - results.data() + 1), Text(result.number),
                                      result.Status()};
    if (has_variants) cells.push_back(result.trial.variant);
    for (const auto& [key, value] : result.trial.values) cells.push_back(value);
    const size_t seeds = result.runs.size();
    for (const auto& [metric, mean, deviation] : result.Spreads())
      cells.insert(cells.end(), {absl::StrFormat("%.6f", mean),
                                 seeds > 1 ? absl::StrFormat("%.6f", deviation) : ""});
    if (result.failure.ok()) {
      cells.insert(cells.end(), {Text(seeds), absl::StrFormat("%.4g", result.MeanBestEpoch()),
                                 absl::StrFormat("%.2f", result.MeanSeconds())});
    }
    cells.resize(heads.size() - 1);
    cells.emplace_back(result.failure.message());
    WriteRow(cells, csv);
  }
  return csv.str();
}

}  // namespace

absl::Status SweepDirectory::Claim(IfExists if_exists) {
  has_old_files_ = if_exists == IfExists::kOverwrite;
  return lock_.Claim(if_exists);
}

void SweepDirectory::SetLog(const Log& log) {
  const LogDigest digest = DigestOf(log);
  log_name_ = HashOf(digest.ids + digest.histories + digest.times);
  const std::vector<fs::path> files = FilesOfRuns(path_);
  const auto is_of_this_log = [&](const fs::path& file) {
    return file.filename().string().starts_with(log_name_);
  };
  if (warn_ && !has_old_files_ && !files.empty() && std::ranges::none_of(files, is_of_this_log))
    warn_("the log has changed, so every trial is trained again");
}

fs::path SweepDirectory::PathOf(const RunConfig& config, const char* extension) const {
  return path_ / kSweepRunsDirectory /
         Text(log_name_, '-', HashOf(Dump(SettingsOf(config))), extension);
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

std::optional<TrialRun> SweepDirectory::Recall(const RunConfig& config) const {
  const fs::path path = PathOf(config, kRecord);
  return IfWhole<TrialRun>(path, [&] { return ReadRun(path, config); });
}

std::optional<Checkpoint> SweepDirectory::LoadCheckpoint(const RunConfig& config) const {
  const fs::path path = PathOf(config, kCheckpoint);
  return IfWhole<Checkpoint>(path, [&] { return ReadCheckpoint(path); });
}

absl::Status SweepDirectory::PrepareToSave() {
  std::error_code error;
  if (std::exchange(has_old_files_, false)) {
    std::vector<fs::path> files = FilesOfRuns(path_);
    files.insert(files.end(), {path_ / kSweepResultsFile, path_ / kSweepBestFile});
    for (const fs::path& file : files) {
      fs::remove(file, error);
      if (error) return FileError(file, "remove", error.value());
    }
  }
  fs::create_directory(path_ / kSweepRunsDirectory, error);
  return error ? FileError(path_ / kSweepRunsDirectory, "create the directory", error.value())
               : absl::OkStatus();
}

absl::Status SweepDirectory::SaveCheckpoint(const RunConfig& config, const Checkpoint& checkpoint) {
  REEL_RETURN_IF_ERROR(PrepareToSave());
  return WriteCheckpoint(PathOf(config, kCheckpoint), checkpoint);
}

absl::Status SweepDirectory::SaveRun(const RunConfig& config, const TrialRun& run) {
  REEL_RETURN_IF_ERROR(PrepareToSave());
  REEL_RETURN_IF_ERROR(WriteFileAtomically(PathOf(config, kRecord), Dump(JsonOf(config, run))));
  std::error_code ignored;
  fs::remove(PathOf(config, kCheckpoint), ignored);
  return absl::OkStatus();
}

absl::Status SweepDirectory::SaveResults(std::span<const TrialResult> results) const {
  RunConfig best = results.front().trial.config;
  best.output = path_ / "best";
  best.train.seed = results.front().runs.front().seed;
  REEL_RETURN_IF_ERROR(WriteFileAtomically(path_ / kSweepBestFile, ConfigSchema(best).ToYaml()));
  return WriteFileAtomically(path_ / kSweepResultsFile, ToCsv(results));
}

}  // namespace reel::internal
