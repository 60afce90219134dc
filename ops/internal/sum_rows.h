#pragma once

#include "reel/core/internal/dispatch.h"
#include "reel/core/internal/kernel.h"

namespace reel::internal {

void SumRows(CpuContext& context, const Tensor& matrix, const Tensor& sum);
void SumRows(CudaContext& context, const Tensor& matrix, const Tensor& sum);

// Overwrites `sum` [cols] with the sum of the rows of `matrix`, added in a fixed order.
inline void SumRows(const Tensor& matrix, const Tensor& sum) {
  Dispatch(matrix, [&](auto& context) { SumRows(context, matrix, sum); });
}

}  // namespace reel::internal
