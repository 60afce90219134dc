#pragma once

#include <span>
#include <vector>

#include "reel/models/ranker.h"
#include "reel/models/recommender.h"

namespace reel {

// The chance of each label, for each candidate of each user in turn, on the current device. `model`
// has labels, and `items` stands for its own. An unknown candidate gets numbers that mean nothing.
//
// A history is encoded once for kMostCandidatesAtOnce of its candidates.
std::vector<float> PredictLabels(const Recommender& model, const ItemEncoder& items,
                                 std::span<const History> histories, CandidateLists candidates);

// It bounds the memory of a call.
inline constexpr size_t kMostCandidatesAtOnce = 65536;

}  // namespace reel
