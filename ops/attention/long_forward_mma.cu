// Attention's forward pass for long sequences; long_walk.cuh has the pipeline.
#include "reel/ops/attention/long_walk.cuh"

namespace reel::internal {
namespace {

// The fastest of those that were tried on Hopper.
constexpr Tiling ForwardTiling(int width) {
  if (width == 1)
    return {.width = 1, .teams = 4, .own_stages = 2, .scored_stages = 6, .weighted_stages = 6};
  if (width == 2)
    return {.width = 2,
            .teams = 3,
            .own_stages = 1,
            .scored_stages = 4,
            .weighted_stages = 4,
            .turns = true};
  return {.width = 4,
          .teams = 2,
          .own_stages = 1,
          .scored_stages = 2,
          .weighted_stages = 2,
          .turns = true};
}

// An online softmax that turns scores into weights where they are, while the sums under the earlier
// weights are still with the tensor cores. Weights are 2^(logit - shift), with logits in base 2. A
// row's shift moves only when one of its own logits exceeds it by far, which is rare.
class OnlineSoftmax {
 public:
  __device__ explicit OnlineSoftmax(float scale)
      : scale_(scale * kLog2E), headroom_(kHeadroom / scale_) {}

  template <int kStep>
  __device__ void Weigh(Fragment (&scores)[kStep]) {
    moved_ = Ballot(MayExceed(scores)) != 0;
    if (moved_) MoveShifts(scores);
    const float shift[] = {peak_[0] * scale_, peak_[1] * scale_};
#pragma unroll
    for (Fragment& fragment : scores) {
      fragment.ForEach([&](float& score, int half, int) {
        score = Exp2(fmaf(score, scale_, -shift[half]));
        total_[half] += score;
      });
    }
  }

  // Brings sums under earlier weights in step with the latest.
  template <int kWidth>
  __device__ void Decay(Fragment (&sums)[kWidth]) const {
    if (moved_) ScaleRows(sums, decay_);
  }

  __device__ float shift(int half) const { return peak_[half] * scale_; }
  // Of the whole row. All of its threads must ask.
  __device__ float Total(int half) const { return RowReduce(total_[half], Plus()); }

 private:
  static constexpr float kHeadroom = 16;

  // Positive floats compare as their bits do, and one instruction takes the largest of three
  // integers. Negative scores count as 0, which errs on the side of a search.
  template <int kStep>
  __device__ bool MayExceed(const Fragment (&scores)[kStep]) const {
    int largest[2] = {};
#pragma unroll
    for (const Fragment& fragment : scores) {
      ForEachPair([&](int group, int half) {
        const float2 pair = fragment.Pair(group, half);
        largest[half] = __vimax3_s32(largest[half], __float_as_int(pair.x), __float_as_int(pair.y));
      });
    }
    return __int_as_float(largest[0]) > peak_[0] + headroom_ ||
           __int_as_float(largest[1]) > peak_[1] + headroom_;
  }

  template <int kStep>
  __device__ void MoveShifts(Fragment (&scores)[kStep]) {
    float largest[] = {-kInfinity<float>, -kInfinity<float>};
#pragma unroll
    for (Fragment& fragment : scores)
      fragment.ForEach(
          [&](float score, int half, int) { largest[half] = fmaxf(largest[half], score); });
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float top = RowReduce(largest[half], Maximum());
      const float peak = top > peak_[half] + headroom_ ? top : peak_[half];
      decay_[half] = Exp2(__fmul_rn(peak_[half], scale_) - __fmul_rn(peak, scale_));
      peak_[half] = peak;
      total_[half] *= decay_[half];
    }
  }

  float scale_;
  // In the units of the scores.
  float headroom_;
  // The score that has the weight 1. It is finite, so that a row that meets nothing gives no NaN.
  float peak_[2] = {-1e30F, -1e30F};
  float total_[2] = {};
  float decay_[2] = {};
  bool moved_ = false;
};

template <Tiling kTiling, bool kSoftmax>
struct LongForward {
  using Shared = LongLayout<kTiling, kQuery, false, kSoftmax>;
  using Part = TeamTask<Shared>;
  using Scores = Fragment[kTiling.step];
  using Weights = Operand[kTiling.step];

  static void Launch(CudaContext& context, const Attention& attention) {
    const LongPlan plan(context, attention, kQuery, Shared::kOwnRows);
    const LongWalk<Shared> walk(attention, plan, {attention.q}, {attention.k, attention.v});
    walk.Launch(context, LongForward{walk, static_cast<float>(attention.scale),
                                     static_cast<int>(attention.head_dim), Panel(attention.out),
                                     Matrix<float>(attention.log_sums)});
  }

  __device__ void operator()() const {
    walk.Run(DynamicShared<Shared, kSomeGpus>(), [&](const auto& part) { Attend(part); });
  }

  // The scores of a step are weighed while the values of the step before are summed.
  __device__ void Attend(const Part& part) const {
    OnlineSoftmax softmax(scale);
    Fragment sums[kTiling.width] = {};
    Weights weights;
    {
      Scores scores;
      StartStep(part, part.begin(), scores);
      part.turn().Pass();
      wgmma::Await(scores);
      Weigh(part, part.begin(), softmax, scores);
      Round(scores, weights);
    }
#pragma unroll 1
    for (unsigned step = part.begin() + 1; step != part.end(); ++step) {
      Scores scores;
      StartStep(part, step, scores);
      StartSumming(sums, weights, part.AwaitWeighted(step - 1));
      part.turn().Pass();
      wgmma::Await<1>(scores);
      Weigh(part, step, softmax, scores);
      wgmma::Pin(scores);
      wgmma::Await(sums, weights);
      part.ReleaseWeighted(step - 1);
      if (kSoftmax) softmax.Decay(sums);
      Round(scores, weights);
    }
    StartSumming(sums, weights, part.AwaitWeighted(part.end() - 1));
    wgmma::Await(sums, weights);
    part.ReleaseWeighted(part.end() - 1);

    float factors[] = {scale, scale};
    if (kSoftmax) Normalize(part, softmax, factors);
    part.Store(sums, factors, out, head_dim);
  }

  __device__ static void StartStep(const Part& part, unsigned step, Scores& scores) {
    const auto& keys = part.AwaitScored(step);
    part.turn().Take();
    StartScoring(scores, part.Own(kScored), keys);
  }

  __device__ static void Weigh(const Part& part, unsigned step, OnlineSoftmax& softmax,
                               Scores& scores) {
    part.ReleaseScored(step);
    part.ReleaseOwnIfLast(step);
    part.Mask(scores, step, kSoftmax);
    if constexpr (kSoftmax) {
      softmax.Weigh(scores);
    } else {
#pragma unroll
      for (Fragment& fragment : scores) ApplySilu(fragment);
    }
  }

  __device__ static void Round(const Scores& exact, Weights& weights) {
#pragma unroll
    for (int i = 0; i < kTiling.step; ++i) weights[i] = exact[i].Rounded();
  }

  // Gives the factors of the rows' sums, and keeps their logarithms for the backward pass.
  __device__ void Normalize(const Part& part, const OnlineSoftmax& softmax,
                            float (&factors)[2]) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float total = softmax.Total(half);
      const bool live = part.mask().IsLive(half);
      factors[half] = live ? __fdividef(1, total) : 0;
      if (live && Lane() % 4 == 0)
        log_sums[part.mask().Row(half)][part.head()] =
            (softmax.shift(half) + __log2f(total)) * (1 / kLog2E);
    }
  }

  LongWalk<Shared> walk;
  float scale;
  int head_dim;
  Panel out;
  Matrix<float> log_sums;
};

}  // namespace

void AttendLong(CudaContext& context, const Attention& attention) {
  WithWidthAndKind(attention, [&]<int kWidth, bool kSoftmax>() {
    LongForward<ForwardTiling(kWidth), kSoftmax>::Launch(context, attention);
  });
}

}  // namespace reel::internal
