// Ops that work element by element.
#pragma once

#include "reel/core/jagged.h"
#include "reel/ops/elementwise/arithmetic.h"
#include "reel/ops/elementwise/where.h"

namespace reel {

// A contiguous copy in any float dtype. Unlike Tensor::To, it copies even where the dtype is the
// same.
Tensor Cast(const Tensor& x, DType dtype);

// x [rows, dim] * weight [dim] + bias [dim], in x's dtype.
Tensor ScaleAndShift(const Tensor& x, const Tensor& weight, const Tensor& bias);

Tensor Relu(const Tensor& x);
Tensor Sigmoid(const Tensor& x);
Tensor Tanh(const Tensor& x);
// x * sigmoid(x).
Tensor Silu(const Tensor& x);
// x * Φ(x), with the exact normal distribution.
Tensor Gelu(const Tensor& x);
// log(1 + exp(x)), without overflow.
Tensor Softplus(const Tensor& x);
Tensor Abs(const Tensor& x);
// Of radians. Large angles need f32, since bf16 has only eight bits of them.
Tensor Sin(const Tensor& x);
Tensor Cos(const Tensor& x);

// These three are not finite everywhere. Keep spare rows inside their domains too.
Tensor Exp(const Tensor& x);
Tensor Ln(const Tensor& x);
Tensor Sqrt(const Tensor& x);

// Silu(gate) * value, where x [rows, 2 * dim] holds the gate and then the value.
Tensor SwiGlu(const Tensor& x);

inline Jagged Cast(const Jagged& x, DType dtype) { return x.With(Cast(x.values(), dtype)); }
inline Jagged Relu(const Jagged& x) { return x.With(Relu(x.values())); }
inline Jagged Sigmoid(const Jagged& x) { return x.With(Sigmoid(x.values())); }
inline Jagged Tanh(const Jagged& x) { return x.With(Tanh(x.values())); }
inline Jagged Silu(const Jagged& x) { return x.With(Silu(x.values())); }
inline Jagged Gelu(const Jagged& x) { return x.With(Gelu(x.values())); }
inline Jagged Softplus(const Jagged& x) { return x.With(Softplus(x.values())); }
inline Jagged Abs(const Jagged& x) { return x.With(Abs(x.values())); }
inline Jagged Sin(const Jagged& x) { return x.With(Sin(x.values())); }
inline Jagged Cos(const Jagged& x) { return x.With(Cos(x.values())); }
inline Jagged Exp(const Jagged& x) { return x.With(Exp(x.values())); }
inline Jagged Ln(const Jagged& x) { return x.With(Ln(x.values())); }
inline Jagged Sqrt(const Jagged& x) { return x.With(Sqrt(x.values())); }
inline Jagged SwiGlu(const Jagged& x) { return x.With(SwiGlu(x.values())); }

}  // namespace reel
