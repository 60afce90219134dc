#pragma once

#include "reel/core/internal/kernel.h"

namespace reel::internal {

// target = source, or with `add` target += source, between any two float dtypes.
void Convert(CpuContext& context, const Tensor& source, const Tensor& target, bool add);
void Convert(CudaContext& context, const Tensor& source, const Tensor& target, bool add);

void Fill(CpuContext& context, double value, const Tensor& target);
void Fill(CudaContext& context, double value, const Tensor& target);

}  // namespace reel::internal
