// From a run, a log and a file of candidates to their scores.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "reel/data/read/pairs_file.h"
#include "reel/recommend/options.h"

namespace reel {

// Gets a row of Scores, and says whether to go on.
using PairCallback = std::function<bool(const CandidatePair& pair, std::span<const float> scores)>;

// Calls `on_pair` for each row of the file `candidates` in turn. A user's history is theirs in the
// log at `paths`, or else empty. Of `options` it leaves out what is about choosing items.
absl::Status ScorePairs(const std::vector<std::string>& paths, const std::string& candidates,
                        const RecommendOptions& options, const PairCallback& on_pair);

}  // namespace reel
