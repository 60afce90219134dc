#pragma once

#include "reel/ops/internal/mma/activations.cuh"

namespace reel::internal {

// A softmax over rows that arrive a block at a time. Weights are 2^(logit - shift), with logits in
// base 2, and must fit a T. A row's shift moves only when one of its own logits exceeds it by far,
// so no row's rounding depends on another. The two ways to weigh differ in when they look for
// that.
template <typename T = BFloat16>
class OnlineSoftmax {
 public:
  __device__ explicit OnlineSoftmax(float scale) : scale_(scale * kLog2E) {}

  // The weights of `scores`. It keeps the sums under earlier weights in step with them.
  template <int kCount>
  __device__ Operand Weigh(Fragment& scores, Fragment (&sums)[kCount]) {
    MoveShifts<1>(&scores);
    ScaleRows(sums, decay_);
    return Exponentiate(scores, total_);
  }

  // Turns scores into weights where they are, while the tensor cores still have the earlier weights
  // and their sums. Call Decay once those are back.
  template <int kCount>
  __device__ void WeighInPlace(Fragment (&scores)[kCount]) {
    moved_ = Ballot(MayExceed(scores)) != 0;
    if (moved_) MoveShifts<kCount>(scores);
#pragma unroll
    for (Fragment& fragment : scores) {
      fragment.ForEach([&](float& score, int half, int) {
        score = Weight(score, half);
        total_[half] += score;
      });
    }
  }
  template <int kCount>
  __device__ void Decay(Fragment (&sums)[kCount]) const {
    if (moved_) ScaleRows(sums, decay_);
  }

  __device__ float shift(int half) const { return shift_[half]; }
  // Of the whole row. All of its threads must ask.
  __device__ float Total(int half) const { return RowReduce(total_[half], Plus()); }

 private:
  static constexpr int kHeadroom = std::is_same_v<T, Float16> ? 8 : 16;

  __device__ float Weight(float score, int half) const {
    return Exp2(fmaf(score, scale_, -shift_[half]));
  }
  __device__ bool Exceeds(float score, int half) const {
    return scale_ * score > shift_[half] + kHeadroom;
  }

  // Positive floats compare as their bits do, and one instruction takes the largest of three
  // integers. Negative scores count as 0, which errs on the side of a search.
  template <int kCount>
  __device__ bool MayExceed(const Fragment (&scores)[kCount]) const {
    int largest[2] = {};
#pragma unroll
    for (const Fragment& fragment : scores) {
      ForEachPair([&](int group, int half) {
        const float2 pair = fragment.Pair(group, half);
        largest[half] = __vimax3_s32(largest[half], __float_as_int(pair.x), __float_as_int(pair.y));
      });
    }
    return Exceeds(__int_as_float(largest[0]), 0) || Exceeds(__int_as_float(largest[1]), 1);
  }

  template <int kCount>
  __device__ void MoveShifts(Fragment* scores) {
    float largest[] = {-kInfinity<float>, -kInfinity<float>};
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      scores[i].ForEach(
          [&](float score, int half, int) { largest[half] = fmaxf(largest[half], score); });
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float top = RowReduce(largest[half], Maximum());
      const float shift = Exceeds(top, half) ? scale_ * top : shift_[half];
      decay_[half] = Exp2(shift_[half] - shift);
      shift_[half] = shift;
      total_[half] *= decay_[half];
    }
  }

  __device__ Operand Exponentiate(const Fragment& scores, float (&totals)[2]) const {
    Operand weights;
    ForEachPair([&](int group, int half) {
      const float left = Weight(scores.Pair(group, half).x, half);
      const float right = Weight(scores.Pair(group, half).y, half);
      totals[half] += left + right;
      weights.pairs[group][half] = NarrowPair<T>(left, right);
    });
    return weights;
  }

  float scale_;
  // Finite, so that a row that meets nothing never gives infinity minus infinity.
  float shift_[2] = {-1e30F, -1e30F};
  float total_[2] = {};
  // What the latest move of the shifts multiplied the earlier weights by.
  float decay_[2] = {};
  bool moved_ = false;
};

}  // namespace reel::internal
