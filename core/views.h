// What kernels read and write, Reel's and its users' alike. A view is made on the host, is copied
// into a kernel, and holds no memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "reel/core/jagged.h"

namespace reel {

// How kernels see a tensor. A vector or a scalar is a single row, which a stride of 0 repeats, so
// that it broadcasts against a matrix.
struct Extent {
  explicit Extent(const Tensor& tensor)
      : rows(tensor.rank() > 1 ? tensor.rows() : 1),
        cols(tensor.rank() > 1 ? tensor.cols() : tensor.size()),
        stride(tensor.rank() > 1 ? tensor.row_stride() : 0) {}

  int64_t rows;
  int64_t cols;
  int64_t stride;
};

// A typed view of a tensor's rows, on either device.
template <typename T>
struct Matrix : Extent {
  explicit Matrix(const Tensor& tensor) : Extent(tensor), data(tensor.data<T>()) {}

  REEL_HOST_DEVICE T* operator[](int64_t row) const { return data + row * stride; }

  T* data;
};

// Rows [begin, end).
struct RowRange {
  int64_t begin;
  int64_t end;

  REEL_HOST_DEVICE int64_t size() const { return end - begin; }
  REEL_HOST_DEVICE bool Contains(int64_t row) const { return begin <= row && row < end; }
};

// Segments as kernels read them, on either device.
class SegmentsView {
 public:
  explicit SegmentsView(const Segments& segments)
      : offsets_(segments.offsets().data<int64_t>()),
        owners_(segments.owners().data<int32_t>()),
        sequences_(segments.sequences()) {}

  REEL_HOST_DEVICE int64_t sequences() const { return sequences_; }
  REEL_HOST_DEVICE int64_t live_rows() const { return offsets_[sequences_]; }

  // The sequence that owns `row`, or -1 if it is spare.
  REEL_HOST_DEVICE int32_t Owner(int64_t row) const { return owners_[row]; }

  REEL_HOST_DEVICE int64_t Begin(int64_t sequence) const { return offsets_[sequence]; }
  REEL_HOST_DEVICE RowRange Sequence(int64_t sequence) const {
    return {offsets_[sequence], offsets_[sequence + 1]};
  }

  // The rows of `row`'s sequence up to and including it. None for a spare row.
  REEL_HOST_DEVICE RowRange UpTo(int64_t row) const {
    const int32_t owner = Owner(row);
    return {owner < 0 ? row + 1 : offsets_[owner], row + 1};
  }

  // The rows of `row`'s sequence from it onwards. None for a spare row.
  REEL_HOST_DEVICE RowRange From(int64_t row) const {
    const int32_t owner = Owner(row);
    return {row, owner < 0 ? row : offsets_[owner + 1]};
  }

  // The sequences of some rows, and none for one that is spare or not among the batch's `count`.
  // There is no branch between the loads, so a GPU has them in flight together.
  template <size_t kRows>
  REEL_HOST_DEVICE std::array<RowRange, kRows> SequencesOf(int count,
                                                           const int (&rows)[kRows]) const {
    std::array<int32_t, kRows> owners;
    for (size_t i = 0; i < kRows; ++i) owners[i] = Owner(std::min(rows[i], count - 1));
    std::array<RowRange, kRows> sequences;
    for (size_t i = 0; i < kRows; ++i) {
      const bool live = owners[i] >= 0 && rows[i] < count;
      sequences[i] = {offsets_[live ? owners[i] : 0], offsets_[live ? owners[i] + 1 : 0]};
    }
    return sequences;
  }

 private:
  const int64_t* offsets_;
  const int32_t* owners_;
  int64_t sequences_;
};

}  // namespace reel
