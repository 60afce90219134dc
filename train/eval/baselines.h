#pragma once

#include <cstdint>
#include <vector>

#include "reel/train/eval/evaluation.h"
#include "reel/train/eval/evaluator.h"

namespace reel::internal {

// A model's results on the test targets, and what they are to be compared on.
struct Contest {
  const Split& split;
  const Evaluator& test;
  const TargetRanks& by_model;
  bool exclude_seen = false;
  int64_t threads = 0;
};

// The model against a baseline that ranked the test targets as `result` says.
Baseline Compare(const Contest& contest, const char* name, const Evaluator::Result& result);

// Personal frequency, sequential rules and their blend, each with the settings that do best on
// `validation`.
std::vector<Baseline> ClassicalBaselines(const Contest& contest, const Evaluator& validation);

}  // namespace reel::internal
