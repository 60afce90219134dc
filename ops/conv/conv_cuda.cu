// A thread owns a pack of channels in one row, and so `width` consecutive packs of that row's
// kernels. Neighbouring rows share a block, which lets L1 serve their repeated reads. Bound by
// memory, most of it the kernels'.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/conv/conv_kernels.h"

namespace reel::internal {
namespace {

// The taps of a pack of channels, laid out as in memory.
template <int kWidth>
struct Taps {
  __device__ static Taps Load(const FloatMatrix& kernels, int64_t row, int64_t col) {
    Taps taps;
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      taps.packs[i] = kernels.Load(row, col * kWidth + i * Pack::kSize);
    return taps;
  }

  __device__ void Store(const FloatMatrix& kernels, int64_t row, int64_t col) const {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) kernels.Store(row, col * kWidth + i * Pack::kSize, packs[i]);
  }

  __device__ float& At(int channel, int w) {
    const int i = channel * kWidth + w;
    return packs[i / Pack::kSize][i % Pack::kSize];
  }

  __device__ Pack Tap(int w) {
    return Pack::Generate([&](int channel) { return At(channel, w); });
  }

  Pack packs[kWidth];
};

template <int kWidth>
struct Convolution {
  Convolution(const Jagged& input, const Tensor& all_kernels)
      : segments(input.segments()), x(input.values()), kernels(all_kernels) {}

  // What tap `w` of the last row in `visible` multiplies.
  __device__ Pack Input(RowRange visible, int w, int64_t col) const {
    const int64_t source = visible.end - kWidth + w;
    return source >= visible.begin ? x.Load(source, col) : Pack();
  }

  SegmentsView segments;
  FloatMatrix x;
  FloatMatrix kernels;
};

template <int kWidth>
struct Forward : Convolution<kWidth> {
  __device__ void operator()(int64_t row, int64_t col) const {
    const RowRange visible = this->segments.UpTo(row);
    auto taps = Taps<kWidth>::Load(this->kernels, row, col);
    Pack sum = {};
#pragma unroll
    for (int w = 0; w < kWidth; ++w) sum += this->Input(visible, w, col) * taps.Tap(w);
    out.Store(row, col, sum);
  }

  FloatMatrix out;
};

template <int kWidth>
struct Backward : Convolution<kWidth> {
  __device__ void operator()(int64_t row, int64_t col) const {
    const RowRange visible = this->segments.UpTo(row);
    const Pack incoming = dy.Load(row, col);
    Taps<kWidth> dtaps;
#pragma unroll
    for (int w = 0; w < kWidth; ++w) {
      const Pack product = incoming * this->Input(visible, w, col);
#pragma unroll
      for (int channel = 0; channel < Pack::kSize; ++channel)
        dtaps.At(channel, w) = product[channel];
    }
    dtaps.Store(dkernels, row, col);

    const int64_t readers = this->segments.From(row).size();
    Pack sum = {};
#pragma unroll
    for (int ahead = 0; ahead < kWidth; ++ahead) {
      if (ahead >= readers) break;
      auto taps = Taps<kWidth>::Load(this->kernels, row + ahead, col);
      sum += dy.Load(row + ahead, col) * taps.Tap(kWidth - 1 - ahead);
    }
    dx.Store(row, col, sum);
  }

  FloatMatrix dy;
  FloatMatrix dx;
  FloatMatrix dkernels;
};

}  // namespace

void Convolve(CudaContext& context, const Jagged& x, const Tensor& kernels, const Tensor& out) {
  WithWidth(kernels, [&]<int kWidth>() {
    ForEachPack(context, Extent(out), Forward<kWidth>{{x, kernels}, FloatMatrix(out)});
  });
}

void ConvolveBackward(CudaContext& context, const Jagged& x, const Tensor& kernels,
                      const ConvGradients& gradients) {
  WithWidth(kernels, [&]<int kWidth>() {
    ForEachPack(context, Extent(gradients.dy),
                Backward<kWidth>{{x, kernels},
                                 FloatMatrix(gradients.dy),
                                 FloatMatrix(gradients.dx),
                                 FloatMatrix(gradients.dkernels)});
  });
}

}  // namespace reel::internal
