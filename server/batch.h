// The endpoints that compute, for the requests that were waiting together.
#pragma once

#include <span>
#include <string_view>

#include "reel/recommend/live_run.h"
#include "reel/server/work_queue.h"

namespace reel::internal {

inline constexpr std::string_view kRecommendPath = "/v1/recommend";
inline constexpr std::string_view kScorePath = "/v1/score";
inline constexpr std::string_view kSimilarPath = "/v1/similar";
inline constexpr std::string_view kEventsPath = "/v1/events";

// Answers every call, each of which is to one of those paths. It does not throw.
void AnswerBatch(LiveRun& run, std::span<Call> calls);

}  // namespace reel::internal
