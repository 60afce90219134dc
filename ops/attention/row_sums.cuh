#pragma once

#include "reel/ops/internal/mma/fragment.cuh"

namespace reel::internal {

// Rounds the pairs that a team sums over to T. bf16 has the range of f32, and needs nothing more.
template <typename T>
class RowRounder {
 public:
  template <int kCount>
  __device__ Operand Round(Fragment& pairs, Fragment (& /*sums*/)[kCount]) {
    return pairs.Rounded<T>();
  }

  // What a row's sums must be multiplied by at the end.
  __device__ float unit(int /*half*/) const { return 1; }
};

// In f16, large scores would overflow and small gradients vanish. So each row counts in a unit of
// its own, a power of two that follows its largest pair so far, and its sums are kept in step.
template <>
class RowRounder<Float16> {
 public:
  template <int kCount>
  __device__ Operand Round(Fragment& pairs, Fragment (&sums)[kCount]) {
    float largest[2] = {};
    pairs.ForEach(
        [&](float pair, int half, int) { largest[half] = fmaxf(largest[half], fabsf(pair)); });
    float decay[2];
    float per_unit[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float power =
          __uint_as_float(__float_as_uint(RowReduce(largest[half], Maximum())) & kExponentBits);
      const float unit = fmaxf(fmaxf(power / kUnitsInLargest, kLeastUnit), unit_[half]);
      per_unit[half] = 1 / unit;
      decay[half] = unit_[half] * per_unit[half];
      unit_[half] = unit;
    }
    ScaleRows(sums, decay);
    pairs.ForEach([&](float& pair, int half, int) { pair *= per_unit[half]; });
    return pairs.Rounded<Float16>();
  }

  __device__ float unit(int half) const { return unit_[half] > 0 ? unit_[half] : 1; }

 private:
  static constexpr uint32_t kExponentBits = 0x7f800000;
  static constexpr float kUnitsInLargest = 0x1p14F;
  static constexpr float kLeastUnit = 0x1p-80F;

  // Zero until Round is called.
  float unit_[2] = {};
};

// The sums of a team's rows over all that they meet, with the rounder of their pairs.
template <typename T, int kTiles>
struct RowSums {
  __device__ Operand Round(Fragment& pairs) { return rounder.Round(pairs, sums); }

  Fragment sums[kTiles] = {};
  RowRounder<T> rounder;
};

}  // namespace reel::internal
