// Every kernel adds the taps oldest first, starting from zero, which is why steps and chunks agree
// to the bit.
#pragma once

#include <utility>

#include "reel/autograd/tape.h"
#include "reel/core/internal/kernel.h"
#include "reel/ops/conv/conv.h"

namespace reel::internal {

inline int WidthOf(const Tensor& kernels) { return static_cast<int>(kernels.shape()[2]); }

struct Convolution {
  Jagged x;
  Tensor kernels;
  // [sequences * width, dim]: the rows that came before each sequence. Zeros if undefined.
  Tensor past;
};

// The same as kernels read it, through a Matrix or a FloatMatrix.
template <typename Rows>
struct ConvView {
  explicit ConvView(const Convolution& conv)
      : segments(conv.x.segments()),
        x(conv.x.values()),
        kernels(conv.kernels),
        past(conv.past),
        width(WidthOf(conv.kernels)) {}

  SegmentsView segments;
  Rows x, kernels, past;
  int width;
};

// Fills `conv.past` from the cache, and moves the cache on past `conv.x`.
void AdvanceCache(CpuContext& context, const Convolution& conv, const ConvCache& cache);
void AdvanceCache(CudaContext& context, const Convolution& conv, const ConvCache& cache);

void Convolve(CpuContext& context, const Convolution& conv, const Tensor& out);
void Convolve(CudaContext& context, const Convolution& conv, const Tensor& out);

// dkernels[i, d, w] = dy[i, d] * x[i - (width - 1) + w, d], and dx[j] gathers from the rows that
// read x[j], so that nothing is scattered.
struct ConvGradients {
  Tensor dy;
  Tensor dx;
  Tensor dkernels;
};

void ConvolveBackward(CpuContext& context, const Convolution& conv, const ConvGradients& gradients);
void ConvolveBackward(CudaContext& context, const Convolution& conv,
                      const ConvGradients& gradients);

struct ConvStep {
  Tensor x;
  Tensor kernels;
  ConvCache cache;
  Tensor out;
};

void ConvolveStep(CpuContext& context, const ConvStep& step);
void ConvolveStep(CudaContext& context, const ConvStep& step);

// Which row of a cache a sequence reads, and which it writes. Negative where there is none.
class CacheSlots {
 public:
  explicit CacheSlots(const ConvCache& cache)
      : slots_(cache.slots.tensor().data<int64_t>()),
        count_(cache.values.rows()),
        reads_(!cache.restart),
        writes_(!cache.provisional) {}

  REEL_HOST_DEVICE int64_t Source(int64_t sequence) const { return reads_ ? Slot(sequence) : -1; }
  REEL_HOST_DEVICE int64_t Target(int64_t sequence) const { return writes_ ? Slot(sequence) : -1; }

 private:
  REEL_HOST_DEVICE int64_t Slot(int64_t sequence) const {
    const int64_t slot = slots_ != nullptr ? slots_[sequence] : sequence;
    return slot < count_ ? slot : -1;
  }

  const int64_t* slots_;
  int64_t count_;
  bool reads_;
  bool writes_;
};

// A ConvStep as kernels read it.
template <typename Rows>
struct StepView {
  explicit StepView(const ConvStep& step)
      : slots(step.cache),
        x(step.x),
        kernels(step.kernels),
        cache(step.cache.values),
        out(step.out) {}

  CacheSlots slots;
  Rows x, kernels, cache, out;
};

// AdvanceCache for one channel of one sequence. T is the stored type.
template <typename T>
class CacheAdvancer {
 public:
  CacheAdvancer(const Convolution& conv, const ConvCache& cache)
      : conv_(conv), slots_(cache), cache_(cache.values) {}

  REEL_HOST_DEVICE void operator()(int64_t sequence, int64_t channel) const {
    const auto& [segments, x, kernels, past, width] = conv_;
    const int64_t source = slots_.Source(sequence);
    for (int w = 0; w < width; ++w)
      past[sequence * width + w][channel] = source < 0 ? T() : cache_[source][channel * width + w];
    const int64_t target = slots_.Target(sequence);
    if (target < 0) return;
    const RowRange rows = segments.Sequence(sequence);
    for (int w = 0; w < width; ++w) {
      const int64_t position = rows.size() - width + w;
      cache_[target][channel * width + w] = position >= 0
                                                ? x[rows.begin + position][channel]
                                                : past[(sequence + 1) * width + position][channel];
    }
  }

 private:
  ConvView<Matrix<T>> conv_;
  CacheSlots slots_;
  Matrix<T> cache_;
};

// A convolution on a GPU in bf16 whose kernels are hidden · weightᵀ + bias, with an f32 bias.
struct GeneratedConvolution {
  Jagged x;
  Tensor hidden;
  Tensor weight;
  Tensor bias;
};

constexpr int kMostGeneratedWidth = 4;
constexpr int kMostGeneratorInputs = 128;

void Convolve(CudaContext& context, const GeneratedConvolution& conv, const Tensor& out);
void ConvolveBackward(CudaContext& context, const GeneratedConvolution& conv, const Tensor& dy,
                      const Tensor& dx, const Gradient::Sloped& dhidden);

// Calls `body.operator()<width>()`, if that is at most kMost. A constant width lets a kernel's taps
// stay in registers.
template <int kMost = kMaxConvWidth, typename Body>
void WithWidth(const Tensor& kernels, const Body& body) {
  const int width = WidthOf(kernels);
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    ((width == kIndex + 1 ? body.template operator()<kIndex + 1>() : void()), ...);
  }(std::make_integer_sequence<int, kMost>());
}

}  // namespace reel::internal
