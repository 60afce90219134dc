// Models for the tests of serving.
#pragma once

#include <string>
#include <vector>

#include "reel/serve/streams.h"

namespace reel {

// A k above the size of any catalogue here.
inline constexpr int64_t kAll = 10'000;

// Random weights, large enough for every input to matter, and the items "0", "1" and so on.
StoredModel RandomModel(const ModelConfig& config, int items = 30,
                        const BranchFactories& branches = BuiltInBranches());

// The same items, and each score within `tolerance`. Near ties may come in either order.
void ExpectAlike(const Recommendation& actual, const Recommendation& expected,
                 double tolerance = 2e-4);

}  // namespace reel
