// What every header of kernels needs.
#pragma once

#include <cstdint>

#include "reel/core/internal/math.h"
#include "reel/core/tensor.h"

namespace reel::internal {

class CpuContext;
class CudaContext;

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

}  // namespace reel::internal
