// The bodies of replies, in JSON.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "reel/recommend/live_run.h"
#include "reel/server/messages.h"

namespace reel::internal {

HttpReply ErrorReply(int status, std::string_view cause, std::string_view header = {});
HttpReply ErrorReply(const absl::Status& status);
// 503, with the advice to try again.
HttpReply BusyReply(std::string_view cause);

// Any `labels` have a row for each item.
HttpReply RecommendationReply(const Recommendation& answer, const Scores& labels = {});
HttpReply ScoresReply(std::span<const std::string> candidates, const Scores& scores,
                      bool has_labels);
HttpReply SimilarReply(const Recommendation& similar);
// Unless it is `detailed`, it has only the status.
HttpReply HealthReply(const LiveHealth& health, const Model& model, bool detailed);

}  // namespace reel::internal
