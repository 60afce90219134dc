// What a host hands to a model, checked before anything is computed from it.
#pragma once

#include <cstdint>
#include <optional>

#include <absl/status/status.h>

#include "reel/data/events.h"
#include "reel/models/recommender.h"
#include "reel/serve/model_file.h"
#include "reel/serve/model_options.h"

namespace reel::internal {

absl::Status CheckOptions(const ModelOptions& options);
// Its counts go with its items, and its weights are finite and about as many as its config needs.
absl::Status CheckContents(const StoredModel& stored, const BranchFactories& branches);

// These throw. An item may be negative, which stands for an unknown one.
void RequireItems(std::span<const int32_t> items, const Recommender& model);
void RequireHistory(const History& history, const Recommender& model);
// Those of cells that `space` can read.
std::vector<Term> RequireTerms(const FeatureSpace& space, const Cells& cells);
// If the model reads times, one that is given must be in seconds.
void RequireSeconds(std::optional<int64_t> time, const Recommender& model);
// Of two consecutive events.
void RequireInOrder(int64_t first, int64_t second);

}  // namespace reel::internal
