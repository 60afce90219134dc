#pragma once

#include "reel/ops/dropout/dropout_kernels.h"

namespace reel::internal {

// Drops `count` columns of one row. `to` may be `from`.
template <typename T>
void DropRun(DropoutMask mask, uint64_t row_key, uint32_t first_col, T scale, int count,
             const T* from, T* to) {
#pragma omp simd
  for (int i = 0; i < count; ++i)
    to[i] =
        from[i] * (mask.Keeps(row_key, (first_col + i) / 2, (first_col + i) % 2 != 0) ? scale : 0);
}

}  // namespace reel::internal
