// The functions between two products. Each takes one instruction of the special-function unit,
// which is what bounds them, and its error is far below the rounding to bf16 that follows.
#pragma once

#include <numbers>

#include "reel/ops/internal/mma/fragment.cuh"

namespace reel::internal::mma {

constexpr float kLog2E = std::numbers::log2e_v<float>;

__device__ inline float Exp2(float x) {
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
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

 private:
  float half_;
  float tanh_ = 0;
};

// A softmax over rows that arrive a block at a time. Weights are 2^(logit - shift), with logits in
// base 2. A row's shift moves only when a logit exceeds it by far, so sums are seldom rescaled.
class RunningSoftmax {
 public:
  __device__ explicit RunningSoftmax(float scale) : scale_(scale * kLog2E) {}

  // Turns `scores` into weights, and keeps the sums under earlier weights in step with them.
  template <int kCount>
  __device__ void Weigh(Fragment& scores, Fragment (&sums)[kCount]) {
    float peak[] = {-kInfinity<float>, -kInfinity<float>};
    scores.ForEach([&](float score, int half, int) { peak[half] = fmaxf(peak[half], score); });
    if (Ballot(IsFarAbove(peak[0], 0) || IsFarAbove(peak[1], 1)) != 0) {
      float decay[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float top = RowReduce(peak[half], Maximum());
        const float shift = IsFarAbove(top, half) ? scale_ * top : shift_[half];
        decay[half] = Exp2(shift_[half] - shift);
        shift_[half] = shift;
        total_[half] *= decay[half];
      }
      ScaleRows(sums, decay);
    }
    scores.ForEach([&](float& score, int half, int) {
      score = Exp2(fmaf(score, scale_, -shift_[half]));
      total_[half] += score;
    });
  }

  __device__ float shift(int half) const { return shift_[half]; }
  // Of the whole row. All of its threads must ask.
  __device__ float Total(int half) const { return RowReduce(total_[half], Plus()); }

 private:
  static constexpr float kHeadroom = 8;

  __device__ bool IsFarAbove(float score, int half) const {
    return scale_ * score > shift_[half] + kHeadroom;
  }

  float scale_;
  // Finite, so that a row that meets nothing never gives infinity minus infinity.
  float shift_[2] = {-1e30F, -1e30F};
  float total_[2] = {};
};

}  // namespace reel::internal::mma
