#include "reel/train/run/provenance.h"

#include <algorithm>
#include <sstream>

#include "reel/core/internal/checksum.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/core/internal/yaml.h"
#include "reel/train/report/html_report.h"
#include "reel/train/report/metrics_json.h"
#include "reel/train/report/tensorboard.h"
#include "reel/train/run/files.h"
#include "reel/train/same_run.h"

namespace reel::internal {
namespace {

namespace fs = std::filesystem;

// Empty if it cannot be read, or is larger than any text of a run.
std::string TextOf(const fs::path& file) { return ReadFile(file, 8 * kMostYamlBytes).value_or(""); }

// Its other keys may be those of a later sitting than the checkpoint's.
bool IsItsConfig(const fs::path& file, const Checkpoint& checkpoint) {
  const absl::StatusOr<SavedConfig> saved = SavedConfig::Read(file);
  return saved.ok() && !saved->has_comments &&
         CheckSameRun(checkpoint, WithChoicesOf(checkpoint.config, saved->config), checkpoint.log)
             .ok();
}

bool IsItsModel(const fs::path& file, const Ledger& ledger, const Checkpoint* checkpoint) {
  const absl::StatusOr<StoredModel> model = ReadModelFile(file);
  if (!model.ok()) return false;
  const std::string mark = Ledger::MarkOf(model->weights);
  if (ledger.Has(mark)) return true;
  if (checkpoint == nullptr) return false;
  if (mark == Ledger::MarkOf(checkpoint->best.weights) ||
      mark == Ledger::MarkOf(checkpoint->refit.weights))
    return true;
  // A run may have found a better model since its checkpoint. Without a ledger, as in a copy that
  // left out hidden files, only its form can tell.
  RunConfig config = checkpoint->config;
  config.model = model->config;
  return ledger.empty() && checkpoint->position.epochs < config.train.epochs &&
         !Exists(file.parent_path() / kMetricsFile) && model->items == checkpoint->best.items &&
         model->item_counts == checkpoint->best.item_counts &&
         Changes(checkpoint->config, config, kDecideTraining).empty();
}

bool AreItsMetrics(const fs::path& file, const Checkpoint& checkpoint) {
  const absl::StatusOr<RunReport> report = ReportFromJson(TextOf(file));
  const ValidationPoint* best = checkpoint.curves.Best();
  return report.ok() && best != nullptr && report->best_epoch == best->epoch &&
         report->epochs == checkpoint.position.epochs &&
         report->epoch_seconds == checkpoint.epoch_seconds;
}

}  // namespace

Ledger::Ledger(fs::path path, const RunConfig& config, const LogDigest& log)
    : path_(std::move(path)),
      start_(HashOf(Text(log.ToString(), config.train.init_from.empty(),
                         LinesThat(kDecideTraining, config))) +
             " ") {
  std::istringstream lines(TextOf(path_));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(start_)) marks_.insert(line.substr(start_.size()));
  }
}

std::string Ledger::MarkOf(const std::string& text) { return Checksum().Add(text).ToString(); }

std::string Ledger::MarkOf(const TensorMap& weights) {
  Checksum sum;
  for (const auto& [name, tensor] : weights) sum.Add(name).AddBytes(tensor.raw(), tensor.bytes());
  return sum.ToString();
}

absl::Status Ledger::Add(const std::string& mark) {
  // The line before may have been cut short.
  return marks_.insert(mark).second ? AppendDurably(path_, "\n" + start_ + mark) : absl::OkStatus();
}

bool IsVouchedFor(const fs::path& file, const Ledger& ledger, const Checkpoint* checkpoint) {
  const std::string name = file.filename();
  if (std::error_code error; checkpoint != nullptr && fs::file_size(file, error) == 0) return true;
  if (name == kModelFile || name == kEvaluatedFile) return IsItsModel(file, ledger, checkpoint);
  if (ledger.Has(Ledger::MarkOf(name == kConfigFile ? TextOf(file) : name))) return true;
  if (checkpoint == nullptr) return false;
  if (name == kConfigFile) return IsItsConfig(file, *checkpoint);
  if (name == kMetricsFile) return AreItsMetrics(file, *checkpoint);
  if (name == kReportFile) return IsHtmlReport(TextOf(file));
  return EventFile::HasStartOf(TextOf(file), checkpoint->curves);
}

absl::StatusOr<SavedConfig> SavedConfig::Read(const fs::path& path) {
  REEL_ASSIGN_OR_RETURN(const std::string yaml, ReadFile(path, kMostYamlBytes));
  SavedConfig saved;
  ConfigSchema schema(saved.config);
  schema.KeepUnknownParts();
  REEL_RETURN_IF_ERROR(schema.ReadYaml(yaml, path.string()));
  saved.has_comments = std::ranges::count(yaml, '#') > std::ranges::count(schema.ToYaml(), '#');
  UpgradeIfStored(schema, saved.config);
  return saved;
}

}  // namespace reel::internal
