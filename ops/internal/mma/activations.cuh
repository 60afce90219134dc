// The functions between two products. Each takes one instruction of the special-function unit,
// which is what bounds them, and its error is far below the rounding to bf16 that follows.
#pragma once

#include <numbers>

#include "reel/ops/internal/mma/fragment.cuh"

namespace reel::internal {

constexpr float kLog2E = std::numbers::log2e_v<float>;

__device__ inline float Exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

class SiluAt {
 public:
  // Both the value and the slope are exactly zero here.
  static constexpr float kVanishes = -1e30F;

  __device__ explicit SiluAt(float x) : half_(x / 2) {
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh_) : "f"(half_));
  }

  __device__ float value() const { return fmaf(half_, tanh_, half_); }
  __device__ float slope() const {
    return fmaf(value(), fmaf(tanh_, -0.5F, 0.5F), fmaf(tanh_, 0.5F, 0.5F));
  }
  // Twice the slope, less 1.
  __device__ float centred_slope() const { return fmaf(half_, fmaf(-tanh_, tanh_, 1), tanh_); }

 private:
  float half_;
  float tanh_ = 0;
};

__device__ inline void ApplySilu(Fragment& x) {
  x.ForEach([](float& value, int, int) { value = SiluAt(value).value(); });
}

}  // namespace reel::internal
