// The bodies of replies, in JSON.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "reel/recommend/live_run.h"
#include "reel/server/http/messages.h"

namespace reel::internal {

HttpReply ErrorReply(const absl::Status& status);

// Any `labels` have a row for each item.
HttpReply RecommendationReply(const Recommendation& answer, const Scores& labels = {});
HttpReply ScoresReply(std::span<const std::string> candidates, const Scores& scores);
HttpReply SimilarReply(const Recommendation& similar);
// Unless it is `detailed`, it has only the status.
HttpReply HealthReply(const LiveHealth& health, const Model& model, bool detailed);

}  // namespace reel::internal
