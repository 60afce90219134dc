#pragma once

#include <cstdint>
#include <span>

#include "reel/comm/ranks.h"
#include "reel/serve/model.h"
#include "reel/train/eval/evaluation.h"

namespace reel {

struct EvaluationOptions {
  // The most users to score, or 0 for all. The sample depends on nothing but the log and the split.
  int64_t validation_users = 0;
  int64_t test_users = 0;
  // Each scores a share of the users, and all get the whole result.
  Ranks ranks;
  // For the baselines, as in a config.
  int64_t threads = 0;
};

// Scores `model` on a split whose log is indexed by its items, as Log::WithItems gives. Only
// Split::Without keeps it from targets that the model was trained on.
Evaluation Evaluate(const Model& model, const Split& split, std::span<const int64_t> cutoffs,
                    const EvaluationOptions& options = {});

}  // namespace reel
