// Scalar maths that CPU and CUDA kernels share.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "reel/core/dtype.h"

namespace reel::internal {

template <typename T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

constexpr int64_t CeilDiv(int64_t count, int64_t step) { return (count + step - 1) / step; }
constexpr int64_t RoundUp(int64_t count, int64_t step) { return CeilDiv(count, step) * step; }

REEL_HOST_DEVICE inline double Exp(double x) { return std::exp(x); }

// On the CPU, a branch-free polynomial that vectorises where std::exp does not. It is within two
// ulps, gives 0 below -87 and saturates above 88.
REEL_HOST_DEVICE inline float Exp(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  constexpr float kLowest = -87.0F;
  constexpr float kHighest = 88.0F;
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  constexpr float kLn2High = 0x1.62ep-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const float bounded = x > kHighest ? kHighest : x;
  const float shifted = bounded * std::numbers::log2e_v<float> + kRounder;
  const float twos = shifted - kRounder;
  const float r = bounded - twos * kLn2High - twos * kLn2Low;
  const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
  const auto power = std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23);
  return x < kLowest ? 0.0F : series * power;
#endif
}

template <typename T>
REEL_HOST_DEVICE T Sigmoid(T x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, 1 + Exp(-x));
#else
  return 1 / (1 + Exp(-x));
#endif
}

template <typename T>
REEL_HOST_DEVICE T SiluValue(T x) {
  return x * Sigmoid(x);
}

template <typename T>
REEL_HOST_DEVICE T SiluSlope(T x) {
  const T gate = Sigmoid(x);
  return gate * (1 + x * (1 - gate));
}

}  // namespace reel::internal
