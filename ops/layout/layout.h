// Ops that move elements without changing them. Slices are views: see Tensor::Rows and Columns.
#pragma once

#include <vector>

#include "reel/core/jagged.h"

namespace reel {

// Whether `from` is `to`, a scalar (one element), or for `to` [rows, cols] a row ([cols] or
// [1, cols]) or a column ([rows, 1]).
bool CanBroadcast(const Shape& from, const Shape& to);
// Repeats `x` until it fills such a shape.
Tensor Broadcast(const Tensor& x, const Shape& shape);

// Of a matrix, or of each matrix of [batch, rows, cols].
Tensor Transpose(const Tensor& x);

// Along axis 0, tensors whose rows have one shape. Along axis 1, matrices of one height.
Tensor Concat(const std::vector<Tensor>& parts, int axis);
// Side by side. They must be the same sequences. Jagged::Split undoes it.
Jagged Concat(const std::vector<Jagged>& parts);

// out[i, j] = x[i, ids[i, j]], for i32 or i64 `ids` [rows, count]. Ids [rows] give [rows, 1]. A
// negative id gives zero. GatherRows takes rows.
Tensor GatherColumns(const Tensor& x, const Tensor& ids);
// The transpose of that: [rows, cols], where out[i, c] is the sum of the x[i, j] whose id is c. Its
// time grows with rows * cols * count.
Tensor ScatterColumns(const Tensor& x, const Tensor& ids, int64_t cols);

}  // namespace reel
