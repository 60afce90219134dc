#include "reel/server/replies.h"

#include <absl/strings/str_cat.h>

#include "reel/core/internal/json_text.h"

namespace reel::internal {
namespace {

// `members(row)` gives all of an item's but its id, each after a comma.
template <typename IdOf, typename Members>
std::string ItemsMember(size_t count, const IdOf& id_of, const Members& members) {
  std::string text = R"("items":[)";
  for (size_t row = 0; row < count; ++row) {
    absl::StrAppend(&text, row > 0 ? "," : "", R"({"id":)", JsonString(id_of(row)), members(row),
                    "}");
  }
  return text + "]";
}

std::string ScoreMember(float score) { return R"(,"score":)" + JsonNumber(score); }

std::string LabelsMember(const Scores& scores, size_t row) {
  std::string text;
  for (size_t label = 0; label < scores.columns.size(); ++label) {
    absl::StrAppend(&text, label > 0 ? "," : R"(,"labels":{)", JsonString(scores.columns[label]),
                    ":", JsonNumber(scores[static_cast<int64_t>(row)][label]));
  }
  return text.empty() ? text : text + "}";
}

std::string ItemsOf(const Recommendation& answer, const Scores& labels) {
  return ItemsMember(
      answer.items.size(), [&](size_t row) { return std::string_view(answer.items[row].id); },
      [&](size_t row) { return ScoreMember(answer.items[row].score) + LabelsMember(labels, row); });
}

HttpReply AfterHistory(const std::string& items, int64_t unknown_events, bool by_popularity) {
  return {.body = absl::StrCat("{", items, R"(,"unknown_events":)", unknown_events,
                               R"(,"by_popularity":)", by_popularity ? "true" : "false", "}\n")};
}

std::string JsonOf(const absl::Status& status) {
  return status.ok() ? "null" : JsonString(std::string(status.message()));
}

}  // namespace

HttpReply ErrorReply(const absl::Status& status) {
  const std::string cause(status.message());
  if (absl::IsUnavailable(status)) return BusyReply(cause);
  if (absl::IsInvalidArgument(status)) return ErrorReply(400, cause);
  return ErrorReply(absl::IsNotFound(status) ? 404 : 500, cause);
}

HttpReply RecommendationReply(const Recommendation& answer, const Scores& labels) {
  return AfterHistory(ItemsOf(answer, labels), answer.unknown_events, answer.by_popularity);
}

HttpReply ScoresReply(std::span<const std::string> candidates, const Scores& scores) {
  const auto id_of = [&](size_t row) { return std::string_view(candidates[row]); };
  const auto members = [&](size_t row) {
    return scores.has_labels ? LabelsMember(scores, row) : ScoreMember(scores.values[row]);
  };
  return AfterHistory(ItemsMember(candidates.size(), id_of, members), scores.unknown_events,
                      scores.by_popularity);
}

HttpReply SimilarReply(const Recommendation& similar) {
  return {.body = "{" + ItemsOf(similar, {}) + "}\n"};
}

HttpReply HealthReply(const LiveHealth& health, const Model& model, bool detailed) {
  const bool is_well = health.model_file.ok() && health.journal.ok();
  std::string text = absl::StrCat(R"({"status":")", is_well ? "ok" : "degraded", "\"");
  if (detailed) {
    absl::StrAppend(&text, R"(,"model":{"number":)", health.models, R"(,"loaded_at":")",
                    FormatTime(health.loaded_at), R"(","items":)", model.items().size(),
                    R"(,"device":")", model.device().ToString(), R"("},"model_error":)",
                    JsonOf(health.model_file), R"(,"journal_error":)", JsonOf(health.journal));
  }
  return {.body = text + "}\n"};
}

}  // namespace reel::internal
