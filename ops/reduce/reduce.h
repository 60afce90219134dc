// Ops over all of a row, a column or a tensor. Spare rows count like any others.
//
// Along an axis, x is a matrix and the result keeps that axis with a size of 1, so that it can be
// broadcast back: axis 0 gives [1, cols], and axis 1 gives [rows, 1]. Without an axis the result is
// a scalar.
#pragma once

#include "reel/core/jagged.h"

namespace reel {

// In f32, or for f64 in f64. The mean of nothing is zero.
Tensor Sum(const Tensor& x);
Tensor Sum(const Tensor& x, int axis);
Tensor Mean(const Tensor& x);
Tensor Mean(const Tensor& x, int axis);

// The gradient goes to the first of the largest. A NaN counts as larger than any number.
Tensor Max(const Tensor& x);
Tensor Max(const Tensor& x, int axis);

// The column of each row's largest element, i32 [rows].
Tensor ArgMax(const Tensor& x);

struct TopColumns {
  Tensor values;  // [rows, k]
  Tensor ids;     // i32 [rows, k]
};

// The k largest elements of each row, largest first, in the order of Max. They pass gradients. Its
// time grows with rows * cols * k; FindTopItems is for a whole catalogue.
TopColumns TopK(const Tensor& x, int64_t k);

// Of each row of a matrix, or of a vector. An element may be -inf, if not all of its row are.
Tensor Softmax(const Tensor& x);
Tensor LogSoftmax(const Tensor& x);

inline Jagged Softmax(const Jagged& x) { return x.With(Softmax(x.values())); }
inline Jagged LogSoftmax(const Jagged& x) { return x.With(LogSoftmax(x.values())); }

}  // namespace reel
