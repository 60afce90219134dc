// Attention's forward pass for long sequences; long_walk.cuh has the pipeline.
#include "reel/ops/attention/long_walk.cuh"
#include "reel/ops/internal/mma/online_softmax.cuh"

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

  __device__ static void Weigh(const Part& part, unsigned step, OnlineSoftmax<>& softmax,
                               Scores& scores) {
    part.ReleaseScored(step);
    part.ReleaseOwnIfLast(step);
    part.Mask(scores, step, kSoftmax);
    if constexpr (kSoftmax) {
      softmax.WeighInPlace(scores);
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
  __device__ void Normalize(const Part& part, const OnlineSoftmax<>& softmax,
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
