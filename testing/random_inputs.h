// Inputs for tests, on the current device and from the current context's seed.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/core/jagged.h"
#include "reel/core/random.h"

namespace reel {

// Sequences of these lengths, and then some spare rows.
Segments SegmentsOf(const std::vector<int64_t>& lengths, int64_t spare_rows = 0);

// f32 [rows, dim], standard normal.
Jagged RandomJagged(const std::vector<int64_t>& lengths, int64_t dim, int64_t spare_rows = 0);

// i32 [rows], in [0, count); -1 in the spare rows.
Jagged RandomIds(const std::vector<int64_t>& lengths, int64_t count, int64_t spare_rows = 0);

}  // namespace reel
