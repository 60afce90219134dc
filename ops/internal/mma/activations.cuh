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

// A softmax over rows that arrive a block at a time. Weights are 2^(logit - shift), with logits in
// base 2. A row's shift moves only when a logit exceeds it by far. They are rounded to T.
template <typename T = BFloat16>
class RunningSoftmax {
 public:
  __device__ explicit RunningSoftmax(float scale) : scale_(scale * kLog2E) {}

  // The weights of `scores`. It keeps the sums under earlier weights in step with them.
  template <int kCount>
  __device__ Operand Weigh(Fragment& scores, Fragment (&sums)[kCount]) {
    MoveShifts(scores, sums);
    return Exponentiate(scores, total_);
  }

  // The same for long rows, in more registers. It searches for the largest logits only if the
  // weights show that it must, and then computes those again.
  template <int kCount>
  __device__ Operand WeighLong(Fragment& scores, Fragment (&sums)[kCount]) {
#pragma unroll 1
    for (bool searches = is_new_;; searches = true) {
      if (searches) MoveShifts(scores, sums);
      float added[2] = {};
      const Operand weights = Exponentiate(scores, added);
      if (!searches && Ballot(fmaxf(added[0], added[1]) > (1 << (kHeadroom - 1))) != 0) continue;
      total_[0] += added[0];
      total_[1] += added[1];
      is_new_ = false;
      return weights;
    }
  }

  __device__ float shift(int half) const { return shift_[half]; }
  // Of the whole row. All of its threads must ask.
  __device__ float Total(int half) const { return RowReduce(total_[half], Plus()); }

 private:
  static constexpr int kHeadroom = std::is_same_v<T, Float16> ? 8 : 16;

  // Whether a shift moves depends on its own row alone, so no row's rounding depends on another.
  template <int kCount>
  __device__ void MoveShifts(Fragment& scores, Fragment (&sums)[kCount]) {
    float peak[] = {-kInfinity<float>, -kInfinity<float>};
    scores.ForEach([&](float score, int half, int) { peak[half] = fmaxf(peak[half], score); });
    float decay[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float top = scale_ * RowReduce(peak[half], Maximum());
      const float shift = top > shift_[half] + kHeadroom ? top : shift_[half];
      decay[half] = Exp2(shift_[half] - shift);
      shift_[half] = shift;
      total_[half] *= decay[half];
    }
    ScaleRows(sums, decay);
  }

  __device__ Operand Exponentiate(const Fragment& scores, float (&totals)[2]) const {
    Operand weights;
    ForEachPair([&](int group, int half) {
      const float left = Exp2(fmaf(scores.Pair(group, half).x, scale_, -shift_[half]));
      const float right = Exp2(fmaf(scores.Pair(group, half).y, scale_, -shift_[half]));
      totals[half] += left + right;
      weights.pairs[group][half] = NarrowPair<T>(left, right);
    });
    return weights;
  }

  bool is_new_ = true;
  float scale_;
  // Finite, so that a row that meets nothing never gives infinity minus infinity.
  float shift_[2] = {-1e30F, -1e30F};
  float total_[2] = {};
};

}  // namespace reel::internal
