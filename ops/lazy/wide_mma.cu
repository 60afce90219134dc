// A layer's product with the steps that follow it, in either pass; wide_product.cuh has the tiling.
// Bound by memory up to 256 inputs, and by the tensor cores from 512 on.
#include "reel/ops/internal/mma/wide_product.cuh"
#include "reel/ops/internal/row_steps.cuh"
#include "reel/ops/lazy/layer_kernels.h"

namespace reel::internal {
namespace {

static_assert(kMostWideNormCols == kWideCols);

// The product is the steps' x, and with `kHalves` their factor too.
template <bool kHalves>
struct WideForward : WideWork {
  static constexpr bool kPaired = kHalves;

  __device__ auto Weigher(WideCorner corner) const {
    return [terms = OutputTerms(bias, corner.col, outputs)](int /*group*/, Pack& sums) {
      sums = Pack::Generate([&](int i) { return sums[i] + terms[i]; });
    };
  }

  __device__ uint64_t Key() const { return steps.NoiseKey(); }
  __device__ void Prefetch(const WideShare& share) const { share.Prefetch(steps.residual); }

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

  const float* bias;
  int outputs;
  ForwardSteps steps;
  bool keeps;
};

// The product is the gradient of the steps' result.
struct WideBackward : WideWork {
  static constexpr int kEffort = 1152;

  __device__ uint64_t Key() const { return steps.NoiseKey(); }

  __device__ void operator()(const WideShare& share, uint64_t key, const WideRow& sums) const {
    steps.Apply(share, key, share.Load(steps.x, Reuse::kNone), share.Load(sums.values), more);
  }

  BackwardSteps steps;
  Panel more;
};

}  // namespace

void ApplyWide(CudaContext& context, const FusedLayer& layer, const Sequel& sequel) {
  const auto launch = [&]<bool kHalves>() {
    WideProduct<kTransposed, WideForward<kHalves>>::Launch(context, layer.multiplied, layer.weight,
                                                           {{},
                                                            layer.bias.data<float>(),
                                                            static_cast<int>(layer.weight.rows()),
                                                            {sequel.steps, sequel.out},
                                                            sequel.keeps_x});
  };
  sequel.out.cols() < layer.weight.rows() ? launch.operator()<true>() : launch.operator()<false>();
}

void ApplyWideBackward(CudaContext& context, const FusedLayer& layer,
                       const LayerGradients& gradients) {
  WideProduct<kAsStored, WideBackward>::Launch(
      context, gradients.dsums, layer.weight,
      {{}, {layer.steps, gradients}, Panel(gradients.dmultiplied)});
}

}  // namespace reel::internal
