// From a run to the vectors of all its items, or of all the users of a log.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "reel/recommend/options.h"

namespace reel {

// An error from either ends the work, and is returned.
struct VectorSink {
  // Called once nothing can be refused any more.
  std::function<absl::Status(int64_t vectors, int64_t dim)> start;
  std::function<absl::Status(std::string_view id, std::span<const float> vector)> add;
};

// Of `options`, both leave out what is about choosing items.
absl::Status ExportItemVectors(const RecommendOptions& options, const VectorSink& sink);
// A user of the log at `paths` who has no known item is left out, with a warning.
absl::Status ExportUserVectors(const std::vector<std::string>& paths,
                               const RecommendOptions& options, const VectorSink& sink);

}  // namespace reel
