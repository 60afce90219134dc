#pragma once

#include <vector>

#include "reel/benchmarks/timing.h"
#include "reel/core/dtype.h"

namespace reel::bench {

// The cases of bench_kernels.py, under the same names, with `dtype` where that has bf16. They call
// the public functions, and a backward pass runs through a tape.
std::vector<Case> OpCases(DType dtype);

}  // namespace reel::bench
