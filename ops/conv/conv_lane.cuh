#pragma once

#include "reel/core/internal/launch.cuh"
#include "reel/ops/conv/conv_kernels.h"

namespace reel::internal {

// Up to this width a type has kernels that load whole vectors. Each width is an instance to
// compile, so only bf16, in which models train, has them all.
template <typename T>
inline constexpr int kMostVectorWidth = std::is_same_v<T, BFloat16> ? kMaxConvWidth : 4;

// Returns `attempt.operator()<T, width>()`, or false if `kernels` are wider than that.
template <typename Attempt>
bool TryWithVectors(const Tensor& kernels, const Attempt& attempt) {
  bool done = false;
  WithDeviceType(kernels, [&]<typename T>() {
    WithWidth<kMostVectorWidth<T>>(
        kernels, [&]<int kWidth>() { done = attempt.template operator()<T, kWidth>(); });
  });
  return done;
}

// The channels of a row that one thread takes.
//
// Taps are most of the traffic, so a thread takes the fewest channels whose taps fill whole 16-byte
// vectors. At widths 1, 2 and 4 that is one vector, and a warp's accesses have no gaps.
template <typename T, int kWidth>
struct ConvLane {
  static constexpr int kChannels = [] {
    constexpr int kChannelBytes = kWidth * sizeof(T);
    constexpr int kMostBytes = 3 * kVectorBytes;
    int channels = sizeof(uint32_t) / sizeof(T);
    while (channels * kChannelBytes % kVectorBytes != 0 &&
           2 * channels * kChannelBytes <= kMostBytes)
      channels *= 2;
    return channels;
  }();

  using Values = Vector<T, kChannels>;
  using Taps = Vector<T, kChannels * kWidth>;
};

}  // namespace reel::internal
