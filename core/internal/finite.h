// What a model file asks of the values of a weight.
#pragma once

#include <algorithm>
#include <cmath>

#include "reel/core/tensor.h"

namespace reel::internal {

// Squares, because a norm takes them, and one that overflows is as bad as an infinite weight.
inline bool HasFiniteSquares(const Tensor& weight) {
  const Tensor host = weight.To(Device::Cpu()).To(DType::kF32).Contiguous();
  return std::ranges::count_if(host.span<const float>(),
                               [](float value) { return !std::isfinite(value * value); }) == 0;
}

}  // namespace reel::internal
