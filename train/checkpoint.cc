#include "reel/train/checkpoint.h"

#include <array>
#include <cmath>
#include <span>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "reel/core/internal/checksum.h"
#include "reel/core/internal/stored_file.h"

namespace reel {
namespace {

using internal::BadInput;
using internal::kConfigKey;

constexpr internal::FileKind kKind = {"checkpoint", kCheckpointFormatVersion};
constexpr const char* kProgressKey = "progress";
constexpr const char* kLossCurve = "curves.loss";
constexpr const char* kValidationCurve = "curves.validation";
constexpr size_t kLossColumns = 4;
constexpr const char* kPathsTensor = "config.data.path";
constexpr size_t kMostPathsInHeader = 1000;

constexpr const char* kTrialScores = "search.scores";
constexpr const char* kRefitPrefix = "refit.";
constexpr Range<int64_t> kCount = {0, int64_t{1} << 53};

void DeclarePosition(Keys keys, TrainingPosition& position) {
  keys.Add("epochs", position.epochs, kCount, "");
  keys.Add("batches", position.batches, kCount, "");
  keys.Add("steps", position.steps, kCount, "");
  keys.Add("tokens", position.tokens, kCount, "");
  for (const auto& [name, loss] :
       {std::pair("epoch_loss", &position.epoch_loss), {"recent_loss", &position.recent_loss}}) {
    keys.Section(name).Add("mean", loss->mean, {std::numeric_limits<double>::lowest()}, "");
    keys.Section(name).Add("count", loss->count, kCount, "");
  }
}

// The parts of a checkpoint that are neither config nor tensors, as keys of a YAML text.
struct Progress {
  Checkpoint& checkpoint;
  // Of each trial.
  std::vector<std::string> changes;

  void Declare(Keys keys) {
    keys.Add("machine", checkpoint.machine, "");
    keys.Add("epoch_seconds", checkpoint.epoch_seconds, {}, "");
    keys.Add("began_in_format_1", checkpoint.began_in_format_1, "");
    DeclarePosition(keys, checkpoint.position);
    DeclarePosition(keys.Section("refit"), checkpoint.refit.position);
    keys.Section("search").Add("for_gpu", checkpoint.search.for_gpu, "");
    keys.Section("search").Add("changes", changes, "");
    LogDigest& log = checkpoint.log;
    Keys digest = keys.Section("log");
    digest.Add("users", log.users, kCount, "");
    digest.Add("items", log.items, kCount, "");
    digest.Add("events", log.events, kCount, "");
    digest.Add("ids", log.ids, "");
    digest.Add("histories", log.histories, "");
    digest.Add("times", log.times, "");
    digest.Add("features", log.features, "");
  }
};

// Each group of tensors, with the prefix of its names.
template <typename Self>
auto GroupsOf(Self& checkpoint) {
  return std::array{std::pair(std::string("latest."), &checkpoint.weights),
                    std::pair(std::string("optimizer."), &checkpoint.optimizer),
                    std::pair(std::string("best."), &checkpoint.best.weights),
                    std::pair(std::string("refit.weights."), &checkpoint.refit.weights),
                    std::pair(std::string("refit.optimizer."), &checkpoint.refit.optimizer)};
}

Tensor AsMatrix(const std::vector<double>& values, size_t columns) {
  return Tensor::Of(values, Device::Cpu())
      .Reshape({static_cast<int64_t>(values.size() / columns), static_cast<int64_t>(columns)});
}

void PutCurves(const Checkpoint& checkpoint, TensorMap& tensors) {
  std::vector<double> values;
  for (const auto& [step, epoch, loss, learning_rate] : checkpoint.curves.loss)
    values.insert(values.end(), {static_cast<double>(step), epoch, loss, learning_rate});
  tensors[kLossCurve] = AsMatrix(values, kLossColumns);
  values.clear();
  for (const auto& [step, epoch, metrics] : checkpoint.curves.validation) {
    values.insert(values.end(), {static_cast<double>(step), static_cast<double>(epoch)});
    for (const Metric& metric : metrics.all) values.push_back(metric.value);
  }
  tensors[kValidationCurve] = AsMatrix(values, 2 + checkpoint.config.BlankMetrics().all.size());
}

absl::Status TakeCurves(TensorMap& tensors, Checkpoint& checkpoint) {
  REEL_ASSIGN_OR_RETURN(const std::vector<double> loss,
                        internal::Take<double>(tensors, kLossCurve));
  REEL_ASSIGN_OR_RETURN(const std::vector<double> validation,
                        internal::Take<double>(tensors, kValidationCurve));
  Metrics metrics = checkpoint.config.BlankMetrics();
  const size_t columns = 2 + metrics.all.size();
  if (loss.size() % kLossColumns != 0 || validation.size() % columns != 0)
    return BadInput("its curves have the wrong shape");
  for (size_t i = 0; i < loss.size(); i += kLossColumns)
    checkpoint.curves.loss.push_back(
        {std::llround(loss[i]), loss[i + 1], loss[i + 2], loss[i + 3]});
  for (std::span rest = validation; !rest.empty(); rest = rest.subspan(columns)) {
    for (size_t i = 0; i < metrics.all.size(); ++i) metrics.all[i].value = rest[2 + i];
    checkpoint.curves.validation.push_back({std::llround(rest[0]), std::llround(rest[1]), metrics});
  }
  return absl::OkStatus();
}

// Readers cap the header's size, so a long list of files moves from the config to a tensor.
void PutManyPaths(std::vector<std::string>& paths, TensorMap& tensors) {
  if (paths.size() <= kMostPathsInHeader) return;
  const std::string text = absl::StrJoin(std::exchange(paths, {}), std::string(1, '\0'));
  tensors[kPathsTensor] = Tensor::Of(std::vector<uint8_t>(text.begin(), text.end()), Device::Cpu());
}

absl::Status TakeManyPaths(TensorMap& tensors, std::vector<std::string>& paths) {
  if (!tensors.contains(kPathsTensor)) return absl::OkStatus();
  REEL_ASSIGN_OR_RETURN(const std::vector<uint8_t> bytes,
                        internal::Take<uint8_t>(tensors, kPathsTensor));
  paths = absl::StrSplit(std::string(bytes.begin(), bytes.end()), '\0');
  return absl::OkStatus();
}

absl::Status TakeTrials(TensorMap& tensors, const Progress& progress) {
  if (progress.changes.empty()) return absl::OkStatus();
  REEL_ASSIGN_OR_RETURN(const std::vector<double> scores,
                        internal::Take<double>(tensors, kTrialScores));
  if (scores.size() != progress.changes.size())
    return BadInput("its trials do not match their scores");
  for (size_t i = 0; i < scores.size(); ++i)
    progress.checkpoint.search.trials.push_back({progress.changes[i], scores[i]});
  return absl::OkStatus();
}

std::string DigestOfFeatures(const Log& log) {
  const LogArrays& arrays = log.arrays();
  const FeatureTable& items = arrays.item_table;
  if (arrays.features == nullptr && items.empty() && arrays.user_table.empty()) return "";
  internal::Checksum sum;
  sum.Add(items.ids().text()).Add(items.rows().offsets).Add(items.rows().terms);
  const auto add = [&](std::span<const Term> terms) {
    sum.Add(std::array{terms.size()}).Add(terms);
  };
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History history = log.history(user);
    add(history.user);
    for (int64_t event = 0; event < std::ssize(history.details); ++event)
      add(history.TermsOf(event));
  }
  return sum.ToString();
}

absl::StatusOr<Checkpoint> Unpack(TensorFile file) {
  Checkpoint checkpoint = {.began_in_format_1 = internal::VersionOf(file) == 1};
  RunConfig& config = checkpoint.config;
  Progress progress = {checkpoint};
  REEL_RETURN_IF_ERROR(ReadMetadata(file, kKind, kConfigKey, ConfigSchema(config)));
  REEL_RETURN_IF_ERROR(ReadMetadata(file, kKind, kProgressKey, ConfigSchema(progress)));
  REEL_RETURN_IF_ERROR(TakeManyPaths(file.tensors, config.data.paths));
  REEL_RETURN_IF_ERROR(TakeTrials(file.tensors, progress));
  if (internal::VersionOf(file) == 1) config = AsInFormat1(config);
  config.model.visits = config.visits == Toggle::kOn;
  checkpoint.best = {config.model, config.exclude_seen == Toggle::kOn, config.precision};
  REEL_ASSIGN_OR_RETURN(checkpoint.refit.trained, TakeTrained(file.tensors, kRefitPrefix));
  REEL_RETURN_IF_ERROR(TakeItems(file.tensors, checkpoint.best));
  REEL_RETURN_IF_ERROR(TakeCurves(file.tensors, checkpoint));
  for (const auto& [prefix, group] : GroupsOf(checkpoint)) {
    for (const auto& [name, tensor] : file.tensors) {
      if (name.starts_with(prefix)) (*group)[name.substr(prefix.size())] = tensor;
    }
  }
  if (checkpoint.best.weights.empty() != checkpoint.curves.validation.empty())
    return BadInput("its best weights do not match its validations");
  return checkpoint;
}

}  // namespace

LogDigest DigestOf(const Log& log) {
  internal::Checksum ids;
  internal::Checksum histories;
  internal::Checksum times;
  for (const Vocabulary* vocabulary : {&log.users(), &log.items()})
    ids.Add(vocabulary->text()).Add(vocabulary->offsets());
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History history = log.history(user);
    histories.Add(std::array{history.size()}).Add(history.items);
    times.Add(history.times);
  }
  return {log.users().size(),   log.items().size(), log.events(),         ids.ToString(),
          histories.ToString(), times.ToString(),   DigestOfFeatures(log)};
}

std::string DigestOf(const Split& split) {
  internal::Checksum sum;
  for (int32_t user = 0; user < split.log().users().size(); ++user)
    sum.Add(std::array{split.Training(user).size()});
  for (const HeldOut part : {HeldOut::kValidation, HeldOut::kTest}) {
    const HeldOutEvents events = split.HoldOut(part);
    std::vector<int32_t> first_targets;
    first_targets.reserve(events.targets.size());
    for (const std::span<const int32_t> targets : events.targets)
      first_targets.push_back(targets.front());
    sum.Add(events.users).Add(first_targets);
    for (const History& history : events.histories)
      sum.Add(std::array{history.size()}).Add(history.also_seen);
    if (split.rules().horizon == 1 && !split.rules().has_sets()) continue;
    for (const std::span<const int32_t> targets : events.targets) sum.Add(targets);
  }
  return sum.ToString();
}

absl::Status WriteCheckpoint(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  // Declaring keys needs fields that can be set.
  Checkpoint copy = checkpoint;
  RunConfig& config = copy.config;
  Progress progress = {copy};
  TensorFile file;
  std::vector<double> scores;
  for (const auto& [changes, score] : checkpoint.search.trials) {
    progress.changes.push_back(changes);
    scores.push_back(score);
  }
  if (!scores.empty()) file.tensors[kTrialScores] = Tensor::Of(scores, Device::Cpu());
  PutTrained(checkpoint.refit.trained, kRefitPrefix, file.tensors);
  PutManyPaths(config.data.paths, file.tensors);
  file.metadata = {{kConfigKey, ConfigSchema(config).ToYaml()},
                   {kProgressKey, ConfigSchema(progress).ToYaml()}};
  PutItems(checkpoint.best, file.tensors);
  PutCurves(checkpoint, file.tensors);
  for (const auto& [prefix, group] : GroupsOf(checkpoint)) {
    for (const auto& [name, tensor] : *group) file.tensors[prefix + name] = tensor;
  }
  return WriteStoredFile(path, kKind, std::move(file));
}

absl::StatusOr<Checkpoint> ReadCheckpoint(const std::filesystem::path& path) {
  REEL_ASSIGN_OR_RETURN(TensorFile file, ReadStoredFile(path, kKind));
  return internal::At(path.string(), Unpack(std::move(file)));
}

}  // namespace reel
