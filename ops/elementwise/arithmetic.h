// + - * / between tensors, sequences and numbers. Where a GPU's bf16 meets f32, the result is f32.
//
// Operands have one shape, or one of them is repeated as Broadcast does it: a scalar, a row or a
// column. A column and a [1, cols] row give a matrix. Two Jagged operands must be the same
// sequences. A quotient is not finite where its divisor is zero, in spare rows too.
#pragma once

#include <concepts>

#include "reel/core/jagged.h"

namespace reel {

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);

// factor * x + shift.
Tensor Scale(const Tensor& x, double factor, double shift = 0);

inline Tensor operator-(const Tensor& x) { return Scale(x, -1); }
inline Tensor operator+(const Tensor& a, double b) { return Scale(a, 1, b); }
inline Tensor operator+(double a, const Tensor& b) { return Scale(b, 1, a); }
inline Tensor operator-(const Tensor& a, double b) { return Scale(a, 1, -b); }
inline Tensor operator-(double a, const Tensor& b) { return Scale(b, -1, a); }
inline Tensor operator*(const Tensor& a, double b) { return Scale(a, b); }
inline Tensor operator*(double a, const Tensor& b) { return Scale(b, a); }
inline Tensor operator/(const Tensor& a, double b) { return Scale(a, 1 / b); }
Tensor operator/(double a, const Tensor& b);

namespace internal {

template <typename T>
concept Arithmetic = std::same_as<T, Jagged> || std::same_as<T, Tensor> || std::is_arithmetic_v<T>;

template <typename A, typename B>
concept JaggedOperands =
    Arithmetic<A> && Arithmetic<B> && (std::same_as<A, Jagged> || std::same_as<B, Jagged>);

}  // namespace internal

template <typename A, typename B>
  requires internal::JaggedOperands<A, B>
Jagged operator+(const A& a, const B& b) {
  const Segments segments = internal::CommonSegments("Add", a, b);
  return {internal::ValuesOf(a) + internal::ValuesOf(b), segments};
}

template <typename A, typename B>
  requires internal::JaggedOperands<A, B>
Jagged operator-(const A& a, const B& b) {
  const Segments segments = internal::CommonSegments("Subtract", a, b);
  return {internal::ValuesOf(a) - internal::ValuesOf(b), segments};
}

template <typename A, typename B>
  requires internal::JaggedOperands<A, B>
Jagged operator*(const A& a, const B& b) {
  const Segments segments = internal::CommonSegments("Multiply", a, b);
  return {internal::ValuesOf(a) * internal::ValuesOf(b), segments};
}

template <typename A, typename B>
  requires internal::JaggedOperands<A, B>
Jagged operator/(const A& a, const B& b) {
  const Segments segments = internal::CommonSegments("Divide", a, b);
  return {internal::ValuesOf(a) / internal::ValuesOf(b), segments};
}

inline Jagged operator-(const Jagged& x) { return x.With(-x.values()); }
inline Jagged Scale(const Jagged& x, double factor, double shift = 0) {
  return x.With(Scale(x.values(), factor, shift));
}

}  // namespace reel
