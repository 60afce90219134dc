#include "reel/train/report.h"

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include "reel/data/internal/timestamp.h"

namespace reel {
namespace {

using Json = nlohmann::ordered_json;

Json JsonOf(const Metrics& metrics) {
  Json json = Json::object();
  for (const MetricsAtK& at : metrics) {
    for (const auto& [name, value] : at.Named()) json[absl::AsciiStrToLower(name)] = value;
  }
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

Json JsonOf(const LogFilter& filter) {
  return {{"min_rating", filter.min_rating ? Json(*filter.min_rating) : Json()},
          {"events", filter.events},
          {"k_core", filter.thinning.k_core},
          {"collapse_repeats", filter.thinning.collapse_repeats}};
}

Json JsonOf(const Protocol& protocol) {
  Json json = {{"split", protocol.periods ? "time" : "leave-one-out"}};
  if (protocol.periods) {
    json["validation_from"] = internal::FormatTime(protocol.periods->validation_from);
    json["test_from"] = internal::FormatTime(protocol.periods->test_from);
  }
  json.update({{"horizon", protocol.horizon},
               {"ranking", "all items"},
               {"exclude_seen", protocol.exclude_seen},
               {"target_time_given", protocol.target_time_given},
               {"users", protocol.users},
               {"users_evaluated", protocol.users_evaluated},
               {"users_skipped", protocol.users - protocol.test_targets},
               {"users_validated", protocol.users_validated},
               {"test_is_sample", protocol.users_evaluated < protocol.test_targets},
               {"validation_is_sample", protocol.users_validated < protocol.validation_targets},
               {"items", protocol.items},
               {"events", protocol.events},
               {"filter", JsonOf(protocol.filter)},
               {"rows_skipped", protocol.rows_skipped}});
  return json;
}

// The evaluation's results, then `details`, then its protocol and its breakdowns.
std::string Dump(const Evaluation& evaluation, const Json& details) {
  const auto [k, users, items] = evaluation.coverage;
  Json json = {{"test", JsonOf(evaluation.test)},
               {"validation", JsonOf(evaluation.validation)},
               {"popularity", JsonOf(evaluation.popularity)},
               {"validation_popularity", JsonOf(evaluation.validation_popularity)}};
  json.update(details);
  json["protocol"] = JsonOf(evaluation.protocol);
  json["coverage"] = {
      {"k", k},
      {"users", users},
      {"items", items},
      {"share", static_cast<double>(items) / static_cast<double>(evaluation.protocol.items)}};
  json["by_history_length"] = JsonOf(evaluation.by_history_length);
  json["by_item_popularity"] = JsonOf(evaluation.by_item_popularity);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string ToJson(const Evaluation& evaluation) { return Dump(evaluation, Json::object()); }

std::string ToJson(const RunReport& report) {
  return Dump(report.evaluation, {{"best_epoch", report.best_epoch},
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
                                  {"ranks", report.ranks}});
}

}  // namespace reel
