#pragma once

#include <cstdint>
#include <mutex>
#include <utility>

#include "reel/core/tensor.h"

namespace reel {

// The sum of a tensor's gradients over several tapes.
struct GradientTotal {
  explicit GradientTotal(Tensor buffer) : sum(std::move(buffer)) {}

  Tensor sum;
  // How many backward passes it holds. At 0 the next one overwrites it.
  int64_t passes = 0;
  // Whether any pass has ever had a gradient for it.
  bool reached = false;
  // Backward passes on several threads take turns.
  std::recursive_mutex mutex;
};

}  // namespace reel
