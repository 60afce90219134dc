#pragma once

#include <vector>

#include "reel/benchmarks/timing.h"

namespace reel::bench {

// The cases that matrix products may bound: the loss and attention, on a GPU in bf16. Where
// bench_kernels.py has one, the name and the shapes are the same.
std::vector<Case> MatrixCases();

// The best items and the ranks of targets in a large catalogue.
std::vector<Case> RankingCases();

}  // namespace reel::bench
