// Attention's backward pass for long sequences; long_walk.cuh has the pipeline. One kernel owns
// queries and sums dq, and another owns keys and sums dk and dv. Both compute the scores and the
// gradients of the weights, so that no two blocks add to one float.
#include "reel/ops/attention/long_walk.cuh"
#include "reel/ops/attention/pair_gradient.cuh"

namespace reel::internal {
namespace {

// The fastest of those that were tried on Hopper.
constexpr Tiling QueryTiling(int width) {
  if (width == 1)
    return {.width = 1, .teams = 3, .own_stages = 2, .scored_stages = 6, .weighted_stages = 6};
  if (width == 2)
    return {.width = 2, .teams = 3, .own_stages = 1, .scored_stages = 4, .weighted_stages = 3};
  return {.width = 4, .teams = 2, .own_stages = 1, .scored_stages = 2, .weighted_stages = 1};
}

constexpr Tiling KeyTiling(int width) {
  if (width == 1)
    return {.width = 1,
            .teams = 2,
            .own_stages = 2,
            .scored_stages = 4,
            .weighted_stages = 4,
            .turns = true};
  if (width == 2)
    return {.width = 2,
            .teams = 2,
            .own_stages = 1,
            .scored_stages = 4,
            .weighted_stages = 4,
            .turns = true};
  return {.width = 4,
          .teams = 2,
          .own_stages = 1,
          .scored_stages = 2,
          .weighted_stages = 2,
          .paired = true};
}

template <Tiling kTiling, bool kSoftmax, Role kRole>
struct LongBackward {
  using Layout = LongLayout<kTiling, kRole, true, kSoftmax>;
  using Part = TeamTask<Layout>;
  using Pairs = Fragment[kTiling.step];
  using Rounded = Operand[kTiling.step];
  using Sums = Fragment[kTiling.width];

  // Paired teams hand on the first half of the pairs' derivative, thread to thread.
  struct PairedLayout : Layout {
    float4 begun[kTiling.step][kGroups][kTeamThreads];
    Ring<1> begun_ring;
  };
  using Shared = std::conditional_t<kTiling.paired, PairedLayout, Layout>;

  static void Launch(CudaContext& context, const Attention& attention,
                     const AttentionGradients& gradients, const TermsView& terms) {
    const std::array of_queries = {attention.q, gradients.dout};
    const std::array of_keys = {attention.k, attention.v};
    const LongPlan plan(context, attention, kRole, Layout::kOwnRows);
    const LongWalk<Layout> walk(attention, plan, kRole == kQuery ? of_queries : of_keys,
                                kRole == kQuery ? of_keys : of_queries, terms);
    walk.Launch(context,
                LongBackward{
                    walk, static_cast<float>(attention.scale), static_cast<int>(attention.head_dim),
                    Panel(kRole == kQuery ? gradients.dq : gradients.dk), Panel(gradients.dv),
                    Panel(gradients.slopes[kRole == kQuery ? 0 : 1]), Panel(gradients.slopes[2])});
  }

  __device__ void operator()() const {
    auto& shared = DynamicShared<Shared, kSomeGpus>();
    if constexpr (kTiling.paired) {
      // One team has no room for the sums of both dk and dv of the widest heads.
      if (threadIdx.x == 0) shared.begun_ring.Init(kTeamThreads, kTeamThreads);
      unsigned handed = 0;
      walk.Run(shared, [&](const auto& part) {
        part.team() == 0 ? SumValues(part, shared, handed) : SumKeys(part, shared, handed);
      });
    } else {
      walk.Run(shared, [&](const auto& part) { SumAll(part); });
    }
  }

  // In a turn a team starts the sums of one step and both products of the next, without a gap.
  // Teams that take no turns wait for their sums at once, which needs fewer registers.
  __device__ void SumAll(const Part& part) const {
    const Terms own_terms[] = {part.OwnTerms(0), part.OwnTerms(1)};
    Sums scored_sums = {};
    Sums weighted_sums = {};
    Rounded weights = {};
    Rounded dscores = {};
    const auto pin_summing = [&] {
      wgmma::Pin(scored_sums, dscores);
      if (kRole == kKey) wgmma::Pin(weighted_sums, weights);
    };
    const auto release = [&](unsigned step) {
      if (kRole == kKey) part.ReleaseWeighted(step);
      part.ReleaseScored(step);
    };

    part.turn().Take();
#pragma unroll 1
    for (unsigned step = part.begin(); step != part.end(); ++step) {
      Pairs scores;
      const auto& scored = part.AwaitScored(step);
      StartScoring(scores, part.Own(kScored), scored);
      if constexpr (kTiling.turns) {
        wgmma::Await<1>();
        pin_summing();
        if (step != part.begin()) release(step - 1);
      }
      Pairs dweights;
      const auto& weighted = part.AwaitWeighted(step);
      StartScoring(dweights, part.Own(kWeighted), weighted);
      part.turn().Pass();

      const auto terms_at = [&, met = part.MetTerms(step)](int half, int col) {
        return kRole == kQuery ? own_terms[half] : met[col];
      };
      wgmma::Await<1>(scores);
      Begin(part, step, scores, weights, terms_at);
      wgmma::Pin(scores);
      wgmma::Await(dweights);
      if (kRole == kQuery) part.ReleaseWeighted(step);
      part.ReleaseOwnIfLast(step);
      Finish(scores, dweights, dscores, terms_at);
      pin_summing();

      part.turn().Take();
      if (kRole == kKey) StartSumming(weighted_sums, weights, weighted);
      StartSumming(scored_sums, dscores, scored);
      if constexpr (!kTiling.turns) {
        wgmma::Await();
        pin_summing();
        release(step);
      }
    }
    if constexpr (kTiling.turns) {
      part.turn().Pass();
      wgmma::Await();
      pin_summing();
      release(part.end() - 1);
    }
    StoreScored(part, scored_sums);
    if (kRole == kKey) StoreWeighted(part, weighted_sums);
  }

  // The first team of a pair computes the weights, and with them dv.
  __device__ void SumValues(const Part& part, PairedLayout& shared, unsigned& handed) const {
    Sums sums = {};
#pragma unroll 1
    for (unsigned step = part.begin(); step != part.end(); ++step) {
      Pairs scores;
      StartScoring(scores, part.Own(kScored), part.AwaitScored(step));
      wgmma::Await(scores);
      part.ReleaseOwnIfLast(step);
      Rounded weights;
      Begin(part, step, scores, weights,
            [met = part.MetTerms(step)](int, int col) { return met[col]; });
      StartSumming(sums, weights, part.AwaitWeighted(step));
      part.ReleaseScored(step);

      Barrier& written = shared.begun_ring.Claim(handed++);
      ForEachHanded(shared, scores, [](float4& slot, const float(&values)[4]) {
        slot = {values[0], values[1], values[2], values[3]};
      });
      written.Arrive();
      wgmma::Await(sums, weights);
      part.ReleaseWeighted(step);
    }
    StoreWeighted(part, sums);
  }

  // The second computes the gradients of the weights, and with them dk.
  __device__ void SumKeys(const Part& part, PairedLayout& shared, unsigned& handed) const {
    Sums sums = {};
#pragma unroll 1
    for (unsigned step = part.begin(); step != part.end(); ++step) {
      Pairs dweights;
      StartScoring(dweights, part.Own(kWeighted), part.AwaitWeighted(step));
      const auto& queries = part.AwaitScored(step);
      wgmma::Await(dweights);
      part.ReleaseWeighted(step);
      part.ReleaseOwnIfLast(step);

      Pairs begun;
      shared.begun_ring.Await(handed);
      ForEachHanded(shared, begun,
                    [](float4 slot, float(&values)[4]) { memcpy(values, &slot, sizeof(slot)); });
      Rounded dscores;
      Finish(begun, dweights, dscores,
             [met = part.MetTerms(step)](int, int col) { return met[col]; });
      StartSumming(sums, dscores, queries);
      shared.begun_ring.Release(handed++);
      wgmma::Await(sums, dscores);
      part.ReleaseScored(step);
    }
    StoreScored(part, sums);
  }

  // Calls `visit(place in shared memory, values)` for each group of this thread's values.
  template <typename Visit>
  __device__ static void ForEachHanded(PairedLayout& shared, Pairs& pairs, const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kTiling.step; ++i) {
#pragma unroll
      for (int group = 0; group < kGroups; ++group)
        visit(shared.begun[i][group][threadIdx.x % kTeamThreads], pairs[i].values[group]);
    }
  }

  __device__ PairGradient rule() const { return {kSoftmax, scale}; }

  // The two halves of PairGradient, for all fragments of a step.
  template <typename TermsAt>
  __device__ void Begin(const Part& part, unsigned step, Pairs& scores, Rounded& weights,
                        const TermsAt& terms_at) const {
    part.Mask(scores, step, kSoftmax);
#pragma unroll
    for (int i = 0; i < kTiling.step; ++i) {
      weights[i] =
          rule()
              .Begin(scores[i], [&](int half, int col) { return terms_at(half, i * kSide + col); })
              .Rounded();
    }
  }

  template <typename TermsAt>
  __device__ void Finish(Pairs& begun, Pairs& gradients, Rounded& dscores,
                         const TermsAt& terms_at) const {
#pragma unroll
    for (int i = 0; i < kTiling.step; ++i) {
      rule().Finish(begun[i], gradients[i],
                    [&](int half, int col) { return terms_at(half, i * kSide + col); });
      dscores[i] = gradients[i].Rounded();
    }
  }

  __device__ void StoreScored(const Part& part, Sums& sums) const {
    part.Store(sums, {rule().score_factor(), rule().score_factor()}, dscored, head_dim,
               scored_slopes);
  }
  __device__ void StoreWeighted(const Part& part, Sums& sums) const {
    part.Store(sums, {rule().weight_factor(), rule().weight_factor()}, dweighted, head_dim,
               weighted_slopes);
  }

  LongWalk<Layout> walk;
  float scale;
  int head_dim;
  // The gradients of the own rows. Queries have none of the weighted kind.
  Panel dscored;
  Panel dweighted;
  Panel scored_slopes;
  Panel weighted_slopes;
};

}  // namespace

void AttendBackwardLong(CudaContext& context, const Attention& attention,
                        const AttentionGradients& gradients) {
  const QueryTermsTable terms(context, attention, gradients.dout);
  WithWidthAndKind(attention, [&]<int kWidth, bool kSoftmax>() {
    LongBackward<QueryTiling(kWidth), kSoftmax, kQuery>::Launch(context, attention, gradients,
                                                                terms.view());
    LongBackward<KeyTiling(kWidth), kSoftmax, kKey>::Launch(context, attention, gradients,
                                                            terms.view());
  });
}

}  // namespace reel::internal
