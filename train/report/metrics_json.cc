#include "reel/train/report/metrics_json.h"

#include <nlohmann/json.hpp>

#include "reel/core/internal/status.h"

namespace reel {
namespace {

using Json = nlohmann::ordered_json;

Json JsonOf(const Metrics& metrics) {
  Json json = Json::object();
  for (const Metric& metric : metrics.all) json[metric.Key()] = metric.value;
  return json;
}

Json JsonOf(const std::vector<UserGroup>& groups) {
  Json json = Json::array();
  for (const UserGroup& group : groups) {
    json.push_back({{"from", group.least},
                    {"to", group.most},
                    {"users", group.users},
                    {"test", JsonOf(group.test)},
                    {"popularity", JsonOf(group.popularity)}});
  }
  return json;
}

Json JsonOf(const NewItems::Targets& targets) {
  return {{"users", targets.users}, {"test", JsonOf(targets.test)}};
}

Json JsonOf(const LogFilter& filter) {
  return {{"min_rating", filter.min_rating ? Json(*filter.min_rating) : Json()},
          {"events", filter.events},
          {"keep_returns", filter.keep_returns},
          {"k_core", filter.thinning.k_core},
          {"collapse_repeats", filter.thinning.collapse_repeats}};
}

Json JsonOf(const Protocol& protocol) {
  const auto& [periods, horizon, pace, frozen, targets] = protocol.split;
  Json json = {{"split", periods ? "time" : "leave-one-out"}};
  if (periods) {
    json["validation_from"] = FormatTime(periods->validation_from);
    json["test_from"] = FormatTime(periods->test_from);
    json["frozen"] = frozen;
  }
  if (!targets.empty()) json["targets"] = targets;
  json.update({{"horizon", horizon},
               {"visits", pace.visits},
               {"ranking", "all items"},
               {"exclude_seen", protocol.exclude_seen},
               {"target_time_given", protocol.target_time_given},
               {"users", protocol.users},
               {"users_evaluated", protocol.users_evaluated},
               {"users_skipped", protocol.users - protocol.test_targets - protocol.test_left_out},
               {"users_trained_on", protocol.test_left_out},
               {"users_validated", protocol.users_validated},
               {"test_is_sample", protocol.users_evaluated < protocol.test_targets},
               {"validation_is_sample", protocol.users_validated < protocol.validation_targets},
               {"items", protocol.items},
               {"events", protocol.events},
               {"filter", JsonOf(protocol.filter)},
               {"rows_skipped", protocol.rows_skipped}});
  return json;
}

Json JsonOf(const Lead& lead) {
  return {{"mean", lead.mean}, {"low", lead.low()}, {"high", lead.high()}};
}

void AddBaselines(const Evaluation& evaluation, Json& json) {
  Json leads = Json::object();
  for (const Baseline& baseline : evaluation.baselines) {
    json["baselines"][baseline.name] = JsonOf(baseline.test);
    leads[baseline.name] = {{"all", JsonOf(baseline.lead)},
                            {"repeats", JsonOf(baseline.lead_on_repeats)},
                            {"new_items", JsonOf(baseline.lead_on_new_items)}};
  }
  json["comparison"] = {{"metric", evaluation.test.Deciding().Key()},
                        {"best_baseline", evaluation.Strongest().name},
                        {"model_wins", evaluation.Strongest().lead.low() > 0},
                        {"leads", leads}};
}

Json JsonOf(const std::vector<CalibrationBin>& bins) {
  Json json = Json::array();
  for (const auto& [candidates, predicted, observed] : bins)
    json.push_back({{"candidates", candidates}, {"predicted", predicted}, {"observed", observed}});
  return json;
}

void AddLabels(const Evaluation& evaluation, Json& json) {
  if (evaluation.labels.empty()) return;
  json["baselines"][kMeansBaseline] = JsonOf(evaluation.means);
  json["validation_means"] = JsonOf(evaluation.validation_means);
  for (const LabelResult& label : evaluation.labels) {
    json["labels"][label.name] = {{"condition", label.condition},
                                  {"candidates", label.candidates},
                                  {"rate", label.rate},
                                  {"calibration", JsonOf(label.model.calibration)},
                                  {"baseline_calibration", JsonOf(label.means.calibration)}};
  }
}

// The evaluation's results, then `details`, then its protocol and its breakdowns.
std::string Dump(const Evaluation& evaluation, const Json& details) {
  const auto [k, users, items] = evaluation.coverage;
  Json json = {{"test", JsonOf(evaluation.test)},
               {"validation", JsonOf(evaluation.validation)},
               {"popularity", JsonOf(evaluation.popularity)},
               {"validation_popularity", JsonOf(evaluation.validation_popularity)}};
  AddBaselines(evaluation, json);
  json.update(details);
  AddLabels(evaluation, json);
  json["protocol"] = JsonOf(evaluation.protocol);
  json["coverage"] = {
      {"k", k},
      {"users", users},
      {"items", items},
      {"share", static_cast<double>(items) / static_cast<double>(evaluation.protocol.items)}};
  if (const std::optional<NewItems>& fresh = evaluation.new_items) {
    json["new_items"] = {{"items", fresh->items},
                         {"share", fresh->share},
                         {"as_targets", JsonOf(fresh->as_targets)},
                         {"others", JsonOf(fresh->others)}};
  }
  json["by_history_length"] = JsonOf(evaluation.by_history_length);
  json["by_item_popularity"] = JsonOf(evaluation.by_item_popularity);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string ToJson(const Evaluation& evaluation) { return Dump(evaluation, Json::object()); }

std::string ToJson(const RunReport& report) {
  Json trials = Json::array();
  for (const auto& [changes, score] : report.trials)
    trials.push_back({{"changes", changes}, {"validation", score}});
  return Dump(report.evaluation,
              {{"best_epoch", report.best_epoch},
               {"epochs", report.epochs},
               {"stopped_early", report.stopped_early},
               {"epoch_seconds", report.epoch_seconds},
               {"tokens_per_epoch", report.tokens_per_epoch},
               {"steps_per_epoch", report.steps_per_epoch},
               {"total_seconds", report.total_seconds},
               {"device", report.device},
               {"precision", Name(report.precision)},
               {"softmax", report.negatives > 0 ? "sampled" : "full"},
               {"negatives", report.negatives},
               {"ranks", report.ranks},
               {"search", trials},
               {"refit", report.refit},
               {"digest", {{"log", report.log_digest}, {"split", report.split_digest}}}});
}

absl::StatusOr<RunReport> ReportFromJson(const std::string& text) {
  try {
    const auto json = nlohmann::json::parse(text);
    const auto digest = [&](const char* of) -> std::string {
      return json.contains("digest") ? json.at("digest").at(of) : "";
    };
    const bool halved = json.at("precision").get<std::string>() == Name(DType::kBF16);
    RunReport report;
    report.best_epoch = json.at("best_epoch");
    report.epochs = json.at("epochs");
    report.stopped_early = json.at("stopped_early");
    report.epoch_seconds = json.at("epoch_seconds");
    report.tokens_per_epoch = json.at("tokens_per_epoch");
    report.steps_per_epoch = json.at("steps_per_epoch");
    report.total_seconds = json.at("total_seconds");
    report.device = json.at("device");
    report.precision = halved ? DType::kBF16 : DType::kF32;
    report.ranks = json.at("ranks");
    report.negatives = json.at("negatives");
    report.refit = json.value("refit", false);
    report.log_digest = digest("log");
    report.split_digest = digest("split");
    return report;
  } catch (const nlohmann::json::exception& error) {
    return internal::BadInput("not the metrics of a run: ", internal::Quoted(error.what()));
  }
}

}  // namespace reel
