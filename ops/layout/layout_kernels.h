#pragma once

#include "reel/core/internal/kernel.h"

namespace reel::internal {

// Where an element of the result comes from.
struct Source {
  enum class Kind : uint8_t { kRepeated, kTransposed, kPicked, kPlaced };

  struct Place {
    int64_t row;
    // Outside the source, it stands for zero.
    int64_t col;
  };

  REEL_HOST_DEVICE Place Of(const Extent& from, int64_t row, int64_t col) const {
    if (kind == Kind::kRepeated) return {from.rows == 1 ? 0 : row, from.cols == 1 ? 0 : col};
    if (kind == Kind::kTransposed) return {col, row};
    if (kind == Kind::kPicked) return {row, ids[row]};
    return {row, col == ids[row] ? 0 : -1};
  }

  Kind kind;
  // For the last two: the column that each row's one element is picked from, or placed in.
  const int32_t* ids = nullptr;
};

void Rearrange(CpuContext& context, Source source, const Tensor& x, const Tensor& out);
void Rearrange(CudaContext& context, Source source, const Tensor& x, const Tensor& out);

}  // namespace reel::internal
