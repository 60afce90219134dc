#pragma once

#include "reel/core/internal/kernel.h"

namespace reel::internal {

// Where an element of the result comes from.
struct Source {
  enum class Kind : uint8_t { kRepeated, kTransposed, kPicked, kPlaced };

  // Given a function from a row and a column of the source to its element.
  template <typename Read>
  REEL_HOST_DEVICE auto At(const Extent& from, int64_t row, int64_t col, const Read& read) const {
    if (kind == Kind::kRepeated) return read(from.rows == 1 ? 0 : row, from.cols == 1 ? 0 : col);
    if (kind == Kind::kTransposed) {
      if (width == 0) return read(col, row);
      const int64_t height = from.cols / width;
      return read(row, col % height * width + col / height);
    }
    decltype(read(0, 0)) sum = 0;
    const int32_t* own = ids + row * width;
    if (kind == Kind::kPicked)
      return own[col] >= 0 && own[col] < from.cols ? read(row, own[col]) : sum;
    for (int64_t j = 0; j < width; ++j) {
      if (own[j] == col) sum += read(row, j);
    }
    return sum;
  }

  Kind kind;
  // For the last two: the columns that a row's elements are picked from, or placed in.
  const int32_t* ids = nullptr;
  // How many of those a row has. Where each row is a matrix to transpose, its columns.
  int64_t width = 0;
};

void Rearrange(CpuContext& context, Source source, const Tensor& x, const Tensor& out);
void Rearrange(CudaContext& context, Source source, const Tensor& x, const Tensor& out);

}  // namespace reel::internal
