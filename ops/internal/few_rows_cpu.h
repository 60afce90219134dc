// The product of a few rows with a transposed matrix, which is all that an event's step multiplies.
// Bound by reading the matrix. That is asked for well ahead, and passes once for all rows.
#pragma once

#include "reel/core/internal/kernel.h"
#include "reel/ops/internal/gemm.h"

namespace reel::internal {

// Whether a matrix, and the processor, suit what follows.
bool SuitsFewRows(const Tensor& weights);

// out[i] = x · weights[i] + bias[i], for the `outputs`. Those begin at a multiple of 8, and end at
// one or with the matrix.
void MultiplyRow(const float* x, const Matrix<const float>& weights, const float* bias,
                 RowRange outputs, float* out);

// Takes the products that are too short for oneDNN to be quick, and returns whether this is one.
bool TryFewRows(CpuContext& context, const Product& product);

}  // namespace reel::internal
