// Ops that work element by element. Where a GPU's bf16 meets f32, the result is f32.
#pragma once

#include "reel/core/jagged.h"

namespace reel {

// Of two tensors of one shape.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);

Tensor Scale(const Tensor& x, double factor);

// A contiguous copy in any float dtype. Unlike Tensor::To and Tensor::Clone, it passes gradients.
Tensor Cast(const Tensor& x, DType dtype);

// x [rows, dim] * weight [dim] + bias [dim], in x's dtype.
Tensor ScaleAndShift(const Tensor& x, const Tensor& weight, const Tensor& bias);

// x * sigmoid(x).
Tensor Silu(const Tensor& x);

// Silu(gate) * value, where x [rows, 2 * dim] holds the gate and then the value.
Tensor SwiGlu(const Tensor& x);

// The result has the sequences of the first argument.
inline Jagged operator+(const Jagged& a, const Jagged& b) {
  return a.With(a.values() + b.values());
}
inline Jagged operator*(const Jagged& a, const Jagged& b) {
  return a.With(a.values() * b.values());
}
inline Jagged Scale(const Jagged& x, double factor) { return x.With(Scale(x.values(), factor)); }
inline Jagged Silu(const Jagged& x) { return x.With(Silu(x.values())); }
inline Jagged SwiGlu(const Jagged& x) { return x.With(SwiGlu(x.values())); }

}  // namespace reel
