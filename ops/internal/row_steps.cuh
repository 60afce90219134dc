// RowSteps for one thread's share of a row. Its caller brings the first input, which may come from
// a product that has never left the chip.
#pragma once

#include "reel/core/internal/launch.cuh"
#include "reel/ops/dropout/dropout_kernels.h"
#include "reel/ops/internal/mma/activations.cuh"
#include "reel/ops/internal/mma/row_share.cuh"
#include "reel/ops/internal/row_steps.h"

namespace reel::internal {

// Calls `body.operator()<lanes, chunks>()` with a way to share a row of up to kMostNormCols.
template <typename Body>
void WithRowShare(int64_t cols, const Body& body) {
  static_assert(RowSteps::kMostNormCols == 1024);
  if (cols <= 128) {
    body.template operator()<8, 2>();
  } else if (cols <= 256) {
    body.template operator()<16, 2>();
  } else if (cols <= 512) {
    body.template operator()<32, 2>();
  } else {
    body.template operator()<32, 4>();
  }
}

// The steps as kernels read them.
struct StepPanels {
  explicit StepPanels(const RowSteps& steps)
      : x(steps.x),
        factor(steps.factor),
        kept(static_cast<float>(1 / (1 - steps.dropout_rate))),
        norm(steps.norm.has_value()),
        silu(steps.silu) {
    if (steps.noise) mask.emplace(*steps.noise, steps.dropout_rate);
    if (!steps.norm) return;
    mean_weight = static_cast<float>(steps.norm->mean_weight);
    square_weight = static_cast<float>(steps.norm->square_weight);
    epsilon = static_cast<float>(steps.norm->epsilon);
  }

  // A row's norm. Applying it where it is needed takes fewer registers than keeping its result.
  struct Normalizer {
    __device__ float operator()(float x) const { return fmaf(x, scale, shift); }
    __device__ Pack operator()(const Chunk& xs) const {
      return Pack::Generate([&](int j) { return (*this)(xs[j]); });
    }

    float scale = 1;
    float shift = 0;
  };

  template <int kCount, typename Chunks>
  __device__ Normalizer NormalizerOf(const RowShare<kCount>& share, const Chunks& xs) const {
    const float mean = mean_weight * share.Sum([&](int i) { return Pack::Of(xs[i]).Sum(); });
    const float squares = share.Sum([&](int i) {
      const Pack centered = Normalizer{.shift = share.Has(i) ? -mean : 0}(xs[i]);
      return centered.Dot(centered);
    });
    const float scale = rsqrtf(fmaf(squares, square_weight, epsilon));
    return {scale, -mean * scale};
  }

  // The rule is in norm_kernels.h.
  template <int kCount, typename Chunks, typename Values>
  __device__ void ThroughNorm(const RowShare<kCount>& share, const Chunks& xs,
                              const Normalizer& normalize, Values& gradients) const {
    const float scale = normalize.scale;
    const float shift = -scale * mean_weight * share.Sum([&](int i) { return gradients[i].Sum(); });
    const float slope = -scale * square_weight *
                        share.Sum([&](int i) { return gradients[i].Dot(normalize(xs[i])); });
    gradients.Update([&](float& gradient, int i, int j) {
      gradient = fmaf(gradient, scale, fmaf(normalize(xs[i][j]), slope, shift));
    });
  }

  // What a thread reads once, and passes to the calls for all of its rows.
  __device__ uint64_t NoiseKey() const { return mask ? mask->Key() : 0; }

  template <int kCount>
  __device__ void Drop(const RowShare<kCount>& share, uint64_t key,
                       RowShare<kCount>::Values& values) const {
    if (!mask) return;
    const uint64_t row_key = RandomBits(key, share.row());
    values.Update([&](float& value, int i, int j) {
      const uint32_t pair = static_cast<uint32_t>(share.Col(i)) / 2 + j / 2;
      value *= mask->Keeps(row_key, pair, j % 2 != 0) ? kept : 0;
    });
  }

  Panel x, factor;
  std::optional<DropoutMask> mask;
  float kept;
  float mean_weight = 0;
  float square_weight = 0;
  float epsilon = 0;
  bool norm;
  bool silu;
};

struct ForwardSteps : StepPanels {
  ForwardSteps(const RowSteps& steps, const Tensor& result)
      : StepPanels(steps), residual(steps.residual), slopes(steps.slopes), out(result) {}

  template <int kCount, typename Chunks>
  __device__ void Apply(const RowShare<kCount>& share, uint64_t key, const Chunks& xs,
                        const Chunks& factors) const {
    const Chunks residuals = share.Load(residual);
    typename RowShare<kCount>::Values ys(xs);
    if (norm) {
      const Normalizer normalize = NormalizerOf(share, xs);
      ys.Update([&](float& y, int, int) { y = normalize(y); });
    }
    if (slopes) {
      auto kept_slopes = ys;
      ys.Update([&](float& y, int i, int j) {
        const SiluAt at(y);
        kept_slopes.packs[i][j] = at.slope();
        y = at.value();
      });
      share.Store(slopes, kept_slopes, Reuse::kNone);
    } else if (silu) {
      ys.Update([](float& y, int, int) { y = SiluAt(y).value(); });
    }
    if (factor) ys.Update([&](float& y, int i, int j) { y *= factors[i][j]; });
    Drop(share, key, ys);
    if (residual) ys.Update([&](float& y, int i, int j) { y += residuals[i][j]; });
    share.Store(out, ys);
  }

  Panel residual, slopes, out;
};

struct BackwardSteps : StepPanels {
  BackwardSteps(const RowSteps& steps, const StepGradients& gradients)
      : StepPanels(steps),
        before(gradients.dx.before),
        dx(gradients.dx.after),
        dfactor(gradients.dfactor.tensor),
        factor_slopes(gradients.dfactor.slopes) {
    if (!steps.NeedX()) x = {};
  }

  // Without a factor, `more` may add to the gradient in `douts`.
  template <int kCount, typename Chunks>
  __device__ void Apply(const RowShare<kCount>& share, uint64_t key, const Chunks& xs,
                        const Chunks& douts, const Panel& more = {}) const {
    const Chunks factors = share.Load(more ? more : factor, Reuse::kNone);
    // Seldom are there both, and registers are short.
    Chunks third = share.Load(factor_slopes ? factor_slopes : before, Reuse::kNone);
    const Normalizer normalize = norm ? NormalizerOf(share, xs) : Normalizer();
    typename RowShare<kCount>::Values gradients(douts);
    if (more) gradients.Update([&](float& gradient, int i, int j) { gradient += factors[i][j]; });
    Drop(share, key, gradients);
    if (silu || factor) {
      Chunks by_factor;
      share.ForEach(
          [&](int i) { by_factor[i] = ThroughSilu(normalize(xs[i]), gradients.packs[i]); });
      if (factor) {
        if (factor_slopes) {
          share.ForEach([&](int i) { by_factor[i] = by_factor[i] * third[i]; });
          third = share.Load(before);
        }
        share.Store(dfactor, by_factor);
        gradients.Update([&](float& gradient, int i, int j) { gradient *= factors[i][j]; });
      }
    }
    if (norm) ThroughNorm(share, xs, normalize, gradients);
    Finish(share, third, gradients);
  }

  template <int kCount, typename Chunks, typename Values>
  __device__ void Finish(const RowShare<kCount>& share, const Chunks& befores,
                         Values& gradients) const {
    if (before) gradients.Update([&](float& gradient, int i, int j) { gradient += befores[i][j]; });
    share.Store(dx, gradients);
  }

  // Takes `gradient` back through the SiLU, if there is one, and returns that of a factor.
  __device__ Chunk ThroughSilu(const Pack& input, Pack& gradient) const {
    if (!silu) return (gradient * input).As<BFloat16>();
    return Chunk::Generate([&](int j) {
      const SiluAt at(input[j]);
      return std::exchange(gradient[j], gradient[j] * at.slope()) * at.value();
    });
  }

  Panel before, dx, dfactor, factor_slopes;
};

}  // namespace reel::internal
