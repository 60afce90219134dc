// A thread takes a few channels of one row: three loads, and two stores. Bound by memory. A kernel
// with a thread for each element serves what is not aligned.
#include "reel/ops/conv/conv_lane.cuh"

namespace reel::internal {
namespace {

template <typename T, int kWidth>
struct VectorStep {
  using Lane = ConvLane<T, kWidth>;
  using Values = Lane::Values;
  using Taps = Lane::Taps;

  static bool Fits(const ConvStep& step) {
    return Values::Fits(step.x) && Taps::Fits(step.kernels) && Taps::Fits(step.cache.values);
  }

  __device__ void operator()(int64_t row, int64_t col) const {
    const Values x = Values::Load(view.x[row] + col);
    const Taps taps = Taps::Load(view.kernels[row] + col * kWidth);
    const int64_t source = view.slots.Source(row);
    const int64_t target = view.slots.Target(row);
    const Taps old = source < 0 ? Taps() : Taps::Load(view.cache[source] + col * kWidth);

    const auto window = [&](int tap) {
      return (tap + 1) % kWidth != 0 ? old[tap + 1] : x[tap / kWidth];
    };
    if (target >= 0) Taps::Generate(window).Store(view.cache[target] + col * kWidth);
    Values::Generate([&](int channel) {
      float sum = 0;
#pragma unroll
      for (int w = 0; w < kWidth; ++w)
        sum = fmaf(window(channel * kWidth + w), taps[channel * kWidth + w], sum);
      return sum;
    }).Store(view.out[row] + col);
  }

  StepView<Matrix<T>> view;
};

struct ElementStep : StepView<FloatMatrix> {
  __device__ void operator()(int64_t row, int64_t col) const {
    const int64_t source = slots.Source(row);
    const int64_t target = slots.Target(row);
    const int64_t end = (col + 1) * width;
    float sum = 0;
    for (int64_t tap = col * width; tap < end; ++tap) {
      float input = 0;
      if (tap + 1 == end) {
        input = x.LoadOne(row, col);
      } else if (source >= 0) {
        input = cache.LoadOne(source, tap + 1);
      }
      if (target >= 0) cache.StoreOne(target, tap, input);
      sum = fmaf(input, kernels.LoadOne(row, tap), sum);
    }
    out.StoreOne(row, col, sum);
  }

  int width;
};

}  // namespace

void ConvolveStep(CudaContext& context, const ConvStep& step) {
  const Extent extent(step.x);
  const bool covered = TryWithVectors(step.kernels, [&]<typename T, int kWidth>() {
    using Kernel = VectorStep<T, kWidth>;
    if (!Kernel::Fits(step)) return false;
    ForEachPatch(context, extent.rows, extent.cols, {.cols = Kernel::Lane::kChannels},
                 Kernel{StepView<Matrix<T>>(step)});
    return true;
  });
  if (covered) return;
  ForEachPatch(context, extent.rows, extent.cols, {},
               ElementStep{StepView<FloatMatrix>(step), WidthOf(step.kernels)});
}

}  // namespace reel::internal
