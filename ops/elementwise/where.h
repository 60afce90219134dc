// Comparisons, and the choice between two values by them. Operands are tensors, sequences or
// numbers, and are repeated as in arithmetic:
//
//   Where(x > 0, x, 0.1 * x)
#pragma once

#include <type_traits>

#include "reel/ops/elementwise/arithmetic.h"

namespace reel {

// 1 where a is greater, and else 0, in the wider of their dtypes. It passes no gradient, having no
// slope.
Tensor Greater(const Tensor& a, const Tensor& b, bool or_equal = false);

// a where the float `mask` is not zero, and else b. What is not chosen gets a gradient of zero, and
// need not be finite.
Tensor Where(const Tensor& mask, const Tensor& a, const Tensor& b);

namespace internal {

template <typename... Operands>
concept SomeTensors = (Arithmetic<Operands> && ...) && !(std::is_arithmetic_v<Operands> && ...);

// `operand` as a tensor. A number takes the given dtype, and the device of `like`.
template <typename Operand>
Tensor AsTensor(const Operand& operand, const Tensor& like, DType dtype) {
  if constexpr (std::is_arithmetic_v<Operand>) {
    return Tensor::Full({}, static_cast<double>(operand), dtype, like.device());
  } else {
    return ValuesOf(operand);
  }
}

template <typename First, typename... Rest>
Tensor FirstTensor(const First& first, const Rest&... rest) {
  if constexpr (std::is_arithmetic_v<First>) {
    return FirstTensor(rest...);
  } else {
    return ValuesOf(first);
  }
}

// `values`, which are Jagged if any of the operands is.
template <typename... Operands>
auto LikeOperands(std::string_view op, const Tensor& values, const Operands&... operands) {
  if constexpr ((std::is_same_v<Operands, Jagged> || ...)) {
    return Jagged(values, CommonSegments(op, operands...));
  } else {
    return values;
  }
}

template <typename A, typename B>
auto Compare(const A& a, const B& b, bool or_equal) {
  const Tensor like = FirstTensor(a, b);
  // A threshold is not rounded to 16 bits.
  const DType dtype = SumType(like.dtype());
  const Tensor mask = Greater(AsTensor(a, like, dtype), AsTensor(b, like, dtype), or_equal);
  return LikeOperands("Greater", mask.To(like.dtype()), a, b);
}

}  // namespace internal

template <typename A, typename B>
  requires internal::SomeTensors<A, B>
auto operator>(const A& a, const B& b) {
  return internal::Compare(a, b, false);
}

template <typename A, typename B>
  requires internal::SomeTensors<A, B>
auto operator>=(const A& a, const B& b) {
  return internal::Compare(a, b, true);
}

template <typename A, typename B>
  requires internal::SomeTensors<A, B>
auto operator<(const A& a, const B& b) {
  return internal::Compare(b, a, false);
}

template <typename A, typename B>
  requires internal::SomeTensors<A, B>
auto operator<=(const A& a, const B& b) {
  return internal::Compare(b, a, true);
}

template <typename Mask, typename A, typename B>
  requires internal::SomeTensors<Mask> && internal::SomeTensors<Mask, A, B>
auto Where(const Mask& mask, const A& a, const B& b) {
  const Tensor like = internal::FirstTensor(a, b, mask);
  const Tensor chosen = Where(internal::ValuesOf(mask), internal::AsTensor(a, like, like.dtype()),
                              internal::AsTensor(b, like, like.dtype()));
  return internal::LikeOperands("Where", chosen, mask, a, b);
}

}  // namespace reel
