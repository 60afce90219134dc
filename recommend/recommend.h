// From a run and some files to recommendations: how an input is read, and who is given what.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "reel/recommend/options.h"

namespace reel {

// Answers every user who has a row in the log at `paths`, which is read by the model's rules.
absl::Status RecommendForLog(const std::vector<std::string>& paths,
                             const RecommendOptions& options);

// Answers one user, whose name is empty. The request's time is that of `options`.
absl::Status RecommendForHistory(Request request, const RecommendOptions& options);

// Gives each of `items`, or without them each of the model's, the items that are most like it. The
// callback `on_answer` gets it in place of a user.
absl::Status FindSimilar(const std::optional<std::vector<std::string>>& items,
                         const RecommendOptions& options);

}  // namespace reel
