#pragma once

#include <cstdint>
#include <limits>

#include "reel/core/error.h"
#include "reel/core/internal/kernel.h"

namespace reel::internal {

// A window on a bf16 matrix in a GPU's memory, whose rows are whole, aligned chunks of 16 bytes. A
// window that lies beyond an edge has a size of zero or less.
struct Panel {
  static constexpr int kChunkCols = 8;
  // So that 32 bits span a tile's rows.
  static constexpr int64_t kMostCols = 1 << 22;

  // Whether a matrix of any dtype, if it is defined, has the layout and the sizes of a panel.
  static bool HasChunks(const Tensor& matrix) {
    constexpr int64_t kMostRows = std::numeric_limits<int32_t>::max() / 2;
    if (!matrix.defined()) return true;
    const Extent extent(matrix);
    return extent.cols % kChunkCols == 0 && extent.stride % kChunkCols == 0 &&
           matrix.layout().offset % kChunkCols == 0 &&
           reinterpret_cast<uintptr_t>(matrix.raw()) % (kChunkCols * sizeof(BFloat16)) == 0 &&
           extent.rows <= kMostRows && std::max(extent.cols, extent.stride) <= kMostCols;
  }

  // An undefined tensor fits, as an empty panel.
  static bool Fits(const Tensor& matrix) {
    return !matrix.defined() ||
           (matrix.device().is_cuda() && matrix.dtype() == DType::kBF16 && HasChunks(matrix));
  }

  Panel() = default;
  REEL_HOST_DEVICE Panel(BFloat16* corner, int row_stride, int height, int width)
      : data(corner), stride(row_stride), rows(height), cols(width) {}

  explicit Panel(const Tensor& matrix) {
    if (!matrix.defined()) return;
    Require(Fits(matrix), "CUDA", "tensor cores cannot read ", matrix,
            ", whose rows are not aligned");
    *this = {matrix.data<BFloat16>(), static_cast<int>(matrix.row_stride()),
             static_cast<int>(matrix.rows()), static_cast<int>(matrix.cols())};
  }

  REEL_HOST_DEVICE explicit operator bool() const { return data != nullptr; }

  REEL_HOST_DEVICE bool Contains(int row, int col) const { return row < rows && col < cols; }
  REEL_HOST_DEVICE BFloat16* At(int row, int col) const {
    // Unsigned, the product is one instruction.
    return data + uint64_t{static_cast<uint32_t>(row)} * static_cast<uint32_t>(stride) + col;
  }

  // The same in fewer instructions, within a tile of the corner.
  REEL_HOST_DEVICE BFloat16* Near(int row, int col) const {
    const uint32_t bytes = static_cast<uint32_t>(row * stride + col) * uint32_t{sizeof(BFloat16)};
    return reinterpret_cast<BFloat16*>(reinterpret_cast<char*>(data) + bytes);
  }

  // The window whose corner is at (row, col).
  REEL_HOST_DEVICE Panel From(int row, int col = 0) const {
    return {At(row, col), stride, rows - row, cols - col};
  }

  // The same of a panel that may be absent, and then stays so.
  REEL_HOST_DEVICE Panel AnyFrom(int row, int col) const {
    return *this ? From(row, col) : Panel();
  }

  BFloat16* data = nullptr;
  int stride = 0;
  int rows = 0;
  int cols = 0;
};

// The bits of a matrix in bf16 or f16, for a kernel that knows which of them it has.
struct HalfPanel : Panel {
  explicit HalfPanel(const Tensor& matrix)
      : Panel(static_cast<BFloat16*>(matrix.raw()), static_cast<int>(matrix.row_stride()),
              static_cast<int>(matrix.rows()), static_cast<int>(matrix.cols())) {
    Require(HasChunks(matrix), "CUDA", "tensor cores cannot read ", matrix,
            ", which is too large or not aligned");
  }
};

// `matrix` if it fits a panel, and else a copy in bf16 that does. Its width must allow that.
inline Tensor AsPanelTensor(const Tensor& matrix) {
  if (Panel::Fits(matrix)) return matrix;
  Tensor copy = matrix.EmptyLike(matrix.shape(), DType::kBF16);
  copy.CopyFrom(matrix);
  return copy;
}

}  // namespace reel::internal
