// A thread takes a pack of channels of one row, whose taps are `kWidth` packs. Bound by reading the
// kernels, and in the backward pass by writing their gradients.
#include "reel/core/internal/launch.cuh"
#include "reel/core/internal/pack.cuh"
#include "reel/ops/conv/targets_kernels.h"

namespace reel::internal {
namespace {

template <int kWidth>
struct TapPacks {
  __device__ static TapPacks Load(const FloatMatrix& kernels, int64_t row, int64_t col) {
    TapPacks taps;
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      taps.packs[i] = kernels.Load(row, col * kWidth + i * Pack::kSize);
    return taps;
  }

  __device__ float& At(int channel, int tap) {
    const int flat = channel * kWidth + tap;
    return packs[flat / Pack::kSize][flat % Pack::kSize];
  }
  __device__ Pack Tap(int tap) {
    return Pack::Generate([&](int channel) { return At(channel, tap); });
  }

  Pack packs[kWidth];
};

template <int kWidth>
struct AmongTargets {
  explicit AmongTargets(const TargetConvolution& conv)
      : rows(conv), x(conv.x.values()), kernels(conv.kernels) {}

  __device__ Pack Input(int64_t row, int64_t col, int tap) const {
    const int64_t source = rows.Source(row, kWidth - 1 - tap);
    return source < 0 ? Pack() : x.Load(source, col);
  }

  TapRows rows;
  FloatMatrix x, kernels;
};

template <int kWidth>
struct ForwardAmongTargets {
  __device__ void operator()(int64_t row, int64_t col) const {
    auto taps = TapPacks<kWidth>::Load(conv.kernels, row, col);
    Pack sum = {};
#pragma unroll
    for (int tap = 0; tap < kWidth; ++tap) sum += conv.Input(row, col, tap) * taps.Tap(tap);
    out.Store(row, col, sum);
  }

  AmongTargets<kWidth> conv;
  FloatMatrix out;
};

template <int kWidth>
struct BackwardAmongTargets {
  __device__ void operator()(int64_t row, int64_t col) const {
    const Pack incoming = dy.Load(row, col);
    TapPacks<kWidth> dtaps;
#pragma unroll
    for (int tap = 0; tap < kWidth; ++tap) {
      const Pack product = incoming * conv.Input(row, col, tap);
      for (int channel = 0; channel < Pack::kSize; ++channel)
        dtaps.At(channel, tap) = product[channel];
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      dkernels.Store(row, col * kWidth + i * Pack::kSize, dtaps.packs[i]);

    Pack sum = {};
#pragma unroll
    for (int tap = 0; tap < kWidth; ++tap) {
      const RowRange readers = conv.rows.Readers(row, kWidth - 1 - tap);
#pragma unroll 1
      for (int64_t reader = readers.begin; reader < readers.end; ++reader)
        sum += dy.Load(reader, col) * TapPacks<kWidth>::Load(conv.kernels, reader, col).Tap(tap);
    }
    dx.Store(row, col, sum);
  }

  AmongTargets<kWidth> conv;
  FloatMatrix dy, dx, dkernels;
};

}  // namespace

void Convolve(CudaContext& context, const TargetConvolution& conv, const Tensor& out) {
  WithWidth(conv.kernels, [&]<int kWidth>() {
    ForEachPack(context, Extent(out),
                ForwardAmongTargets<kWidth>{AmongTargets<kWidth>(conv), FloatMatrix(out)});
  });
}

void ConvolveBackward(CudaContext& context, const TargetConvolution& conv,
                      const ConvGradients& gradients) {
  WithWidth(conv.kernels, [&]<int kWidth>() {
    ForEachPack(
        context, Extent(gradients.dy),
        BackwardAmongTargets<kWidth>{AmongTargets<kWidth>(conv), FloatMatrix(gradients.dy),
                                     FloatMatrix(gradients.dx), FloatMatrix(gradients.dkernels)});
  });
}

}  // namespace reel::internal
