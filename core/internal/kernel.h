// What every header of kernels needs.
#pragma once

#include <cstdint>

#include "reel/core/internal/math.h"
#include "reel/core/views.h"

namespace reel::internal {

class CpuContext;
class CudaContext;

}  // namespace reel::internal
