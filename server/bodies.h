// The bodies of requests, from JSON to the library's types. Each error names a member, or a limit.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/recommend/live_inputs.h"
#include "reel/recommend/options.h"

namespace reel::internal {

// Whom a request is about: a user, or else whoever has the request's history. The request's time
// holds for either.
struct Subject {
  std::optional<std::string> user;
  Request request;
};

struct RecommendBody {
  Subject subject;
  int64_t k = 10;
  ItemLists lists;
  // As in RecommendOptions.
  std::optional<LabelWeights> weights;
  int64_t retrieve = RecommendOptions().retrieve;
};

struct ScoreBody {
  Subject subject;
  std::vector<std::string> candidates;
};

struct SimilarBody {
  std::string item;
  int64_t k = 10;
  ItemLists lists;
};

absl::StatusOr<RecommendBody> ParseRecommend(std::string_view json);
absl::StatusOr<ScoreBody> ParseScore(std::string_view json);
absl::StatusOr<SimilarBody> ParseSimilar(std::string_view json);
absl::StatusOr<PostedEvent> ParseEvent(std::string_view json);

}  // namespace reel::internal
