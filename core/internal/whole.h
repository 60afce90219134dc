// Tapes keep one gradient for each storage, so they and their users often need all of one.
#pragma once

#include "reel/core/tensor.h"

namespace reel::internal {

inline bool CoversStorage(const Tensor& tensor) {
  return tensor.contiguous() && tensor.size() == tensor.storage()->size;
}

// A vector of every element in the storage of `tensor`.
inline Tensor WholeOf(const Tensor& tensor) {
  return tensor.View({{tensor.storage()->size}, 0, 1});
}

}  // namespace reel::internal
