#pragma once

#include <span>
#include <vector>

#include "reel/core/internal/dispatch.h"
#include "reel/core/internal/kernel.h"

namespace reel::internal {

// Overwrites `sum` [cols] with the sum of the rows of `matrix`, added in a fixed order. If
// `factors` is defined, each element is first multiplied by its own there.
struct RowSum {
  Tensor matrix;
  Tensor sum;
  Tensor factors;
};

constexpr size_t kMostRowSums = 2;

// The matrices of one call have one shape, and on a GPU they share its launches.
void SumRows(CpuContext& context, std::span<const RowSum> sums);
void SumRows(CudaContext& context, std::span<const RowSum> sums);

inline void SumRows(const std::vector<RowSum>& sums) {
  Dispatch(sums[0].matrix, [&](auto& context) { SumRows(context, sums); });
}

inline void SumRows(const Tensor& matrix, const Tensor& sum) { SumRows({RowSum{matrix, sum}}); }

}  // namespace reel::internal
