// What a host hands to a model, checked before anything is computed from it.
#pragma once

#include <cstdint>
#include <optional>

#include <absl/status/statusor.h>

#include "reel/core/error.h"
#include "reel/data/events.h"
#include "reel/models/recommender.h"
#include "reel/serve/model_file.h"
#include "reel/serve/model_options.h"

namespace reel::internal {

absl::Status CheckOptions(const ModelOptions& options);
// Its counts go with its items, and its weights are finite and about as many as its config needs.
absl::Status CheckContents(const StoredModel& stored, const BranchFactories& branches);

// An item may be negative, which stands for an unknown one.
absl::Status CheckItems(std::span<const int32_t> items, const Recommender& model);
absl::Status CheckHistory(const History& history, const Recommender& model);
// If the model reads times, one that is given must be in seconds.
absl::Status CheckSeconds(std::optional<int64_t> time, const Recommender& model);
// Of two consecutive events.
absl::Status CheckInOrder(int64_t first, int64_t second);

// For the calls that throw what these find.
inline void RequireOk(const absl::Status& status) {
  if (!status.ok()) Fail("Model", status.message());
}
template <typename T>
T RequireOk(absl::StatusOr<T> result) {
  RequireOk(result.status());
  return *std::move(result);
}

}  // namespace reel::internal
