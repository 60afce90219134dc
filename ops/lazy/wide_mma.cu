// A layer's product with the steps that follow it, in either pass; wide_product.cuh has the tiling.
// Bound by memory up to 256 inputs, and by the tensor cores from 512 on.
#include "reel/ops/internal/mma/wide_product.cuh"
#include "reel/ops/internal/row_steps.cuh"
#include "reel/ops/lazy/layer_kernels.h"

namespace reel::internal {
namespace {

static_assert(kMostWideNormCols == kWideCols);

struct Biased : WideFinish {
  explicit Biased(const FusedLayer& layer)
      : bias(layer.bias.data<float>()), outputs(static_cast<int>(layer.weight.rows())) {}

  __device__ auto Weigher(WideCorner corner) const {
    return [terms = OutputTerms(bias, corner.col, outputs)](int /*group*/, Pack& sums) {
      sums = Pack::Generate([&](int i) { return sums[i] + terms[i]; });
    };
  }

  const float* bias;
  int outputs;
};

// The product is the steps' x, and with `kHalves` their factor too.
template <bool kHalves>
struct WideForward : Biased {
  static constexpr bool kPaired = kHalves;

  __device__ uint64_t Key() const { return steps.NoiseKey(); }

  __device__ void Prefetch(const WideShare& share) const {
    share.Prefetch(steps.residual);
    if (!kPaired) share.Prefetch(steps.factor);
  }

  __device__ void operator()(const WideShare& share, uint64_t key, const WideRow& sums) const {
    const WideShare::Chunks xs = share.Load(sums.values);
    const WideShare::Chunks factors =
        kPaired ? share.Load(sums.values + kWideHalf) : share.Load(steps.factor);
    if (keeps) {
      share.Store(steps.x, xs, Reuse::kNone);
      if (kPaired) share.Store(steps.factor, factors, Reuse::kNone);
    }
    steps.Apply(share, key, xs, factors);
  }

  ForwardSteps steps;
  bool keeps;
};

// The product is the x of a SiLU.
struct WideBackThroughSilu : Biased {
  __device__ void Prefetch(const WideShare& share) const { share.Prefetch(dout); }

  __device__ void operator()(const WideShare& share, uint64_t /*key*/, const WideRow& sums) const {
    const WideShare::Chunks douts = share.Load(dout);
    WideShare::Values values(share.Load(sums.values));
    values.Update([&](float& value, int i, int j) { value = SiluAt(value).slope() * douts[i][j]; });
    share.Store(dsums, values);
  }

  Panel dout, dsums;
};

// The product is the gradient of the steps' result.
struct WideBackward : WideFinish {
  __device__ uint64_t Key() const { return steps.NoiseKey(); }

  __device__ void Prefetch(const WideShare& share) const {
    share.Prefetch(steps.x);
    share.Prefetch(steps.factor);
    share.Prefetch(steps.before);
  }

  __device__ void operator()(const WideShare& share, uint64_t key, const WideRow& sums) const {
    steps.Apply(share, key, share.Load(steps.x), share.Load(sums.values));
  }

  BackwardSteps steps;
};

}  // namespace

void ApplyWide(CudaContext& context, const FusedLayer& layer, const Sequel& sequel, bool keeps) {
  const auto launch = [&]<bool kHalves>() {
    WideProduct<kTransposed, WideForward<kHalves>>::Launch(
        context, layer.multiplied, layer.weight,
        {Biased(layer), {sequel.steps, sequel.out}, keeps});
  };
  sequel.out.cols() < layer.weight.rows() ? launch.operator()<true>() : launch.operator()<false>();
}

void ApplyWideBackThroughSilu(CudaContext& context, const FusedLayer& layer,
                              const LayerGradients& gradients) {
  WideProduct<kTransposed, WideBackThroughSilu>::Launch(
      context, layer.multiplied, layer.weight,
      {Biased(layer), Panel(gradients.dout), Panel(gradients.dsums)});
}

void ApplyWideBackward(CudaContext& context, const FusedLayer& layer,
                       const LayerGradients& gradients) {
  WideProduct<kAsStored, WideBackward>::Launch(context, gradients.dsums, layer.weight,
                                               {{}, {layer.steps, gradients}});
}

}  // namespace reel::internal
