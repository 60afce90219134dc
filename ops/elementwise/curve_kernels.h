// Functions of one number, and their slopes.
#pragma once

#include <cmath>
#include <numbers>

#include "reel/core/internal/math.h"

namespace reel::internal {

enum class Curve : uint8_t {
  kRelu,
  kSigmoid,
  kTanh,
  kGelu,
  kSoftplus,
  kAbs,
  kExp,
  kLn,
  kSqrt,
  kSin,
  kCos
};

template <typename T>
REEL_HOST_DEVICE T SoftplusValue(T x) {
  return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
}

template <typename T>
REEL_HOST_DEVICE T NormalBelow(T x) {
  return std::erfc(-x / std::numbers::sqrt2_v<T>) / 2;
}

template <typename T>
REEL_HOST_DEVICE T CurveValue(Curve curve, T x) {
  switch (curve) {
    case Curve::kRelu:
      return x < 0 ? 0 : x;
    case Curve::kSigmoid:
      return Sigmoid(x);
    case Curve::kTanh:
      return std::tanh(x);
    case Curve::kGelu:
      return x * NormalBelow(x);
    case Curve::kSoftplus:
      return SoftplusValue(x);
    case Curve::kAbs:
      return std::abs(x);
    case Curve::kExp:
      return std::exp(x);
    case Curve::kLn:
      return std::log(x);
    case Curve::kSin:
      return std::sin(x);
    case Curve::kCos:
      return std::cos(x);
    case Curve::kSqrt:
      break;
  }
  return std::sqrt(x);
}

template <typename T>
REEL_HOST_DEVICE T CurveSlope(Curve curve, T x) {
  constexpr T kNormalPeak = std::numbers::inv_sqrtpi_v<T> / std::numbers::sqrt2_v<T>;
  switch (curve) {
    case Curve::kRelu:
      return x > 0 ? 1 : 0;
    case Curve::kSigmoid:
      return Sigmoid(x) * Sigmoid(-x);
    case Curve::kTanh:
      return 4 * Sigmoid(2 * x) * Sigmoid(-2 * x);
    case Curve::kGelu:
      return NormalBelow(x) + x * kNormalPeak * Exp(-x * x / 2);
    case Curve::kSoftplus:
      return Sigmoid(x);
    case Curve::kAbs:
      return x == 0 ? 0 : std::copysign(T{1}, x);
    case Curve::kExp:
      return std::exp(x);
    case Curve::kLn:
      return 1 / x;
    case Curve::kSin:
      return std::cos(x);
    case Curve::kCos:
      return -std::sin(x);
    case Curve::kSqrt:
      break;
  }
  return 1 / (2 * std::sqrt(x));
}

}  // namespace reel::internal
