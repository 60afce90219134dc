// A thread takes a few channels of a run of rows. It loads them all, with the rows on either side
// that the taps reach, before it computes; which sequence each row is in arrives alongside, so no
// load waits for another. Bound by memory, most of it the kernels'.
//
// A kernel with a thread for each element serves what is too wide or not aligned, and redoes the
// first rows of each sequence where they have a past.
#include "reel/ops/conv/conv_lane.cuh"

namespace reel::internal {
namespace {

// `kCount` rows from `first` on, at one column. Those outside the matrix are zeros.
template <typename V, int kCount>
struct Run {
  template <typename T>
  __device__ Run(const Matrix<const T>& matrix, int64_t first, int64_t col) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int64_t row = first + i;
      rows[i] = row >= 0 && row < matrix.rows ? V::Load(matrix[row] + col) : V();
    }
  }

  __device__ const V& operator[](int i) const { return rows[i]; }

  V rows[kCount];
};

// The sequences that own the same rows.
template <int kCount>
struct Owners {
  __device__ Owners(const SegmentsView& segments, int64_t first, int64_t rows) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      owners[i] = first + i >= 0 && first + i < rows ? segments.Owner(first + i) : -1;
  }

  __device__ bool AreTogether(int a, int b) const {
    return owners[a] == owners[b] && owners[a] >= 0;
  }

  int32_t owners[kCount];
};

template <typename T, int kWidth>
class RunKernel {
 public:
  using Lane = ConvLane<T, kWidth>;
  using Values = Lane::Values;
  using Taps = Lane::Taps;

  // The backward pass reads the taps of the rows after its own too. Longer runs make them fewer,
  // and in a taller block they are a neighbour's, and so in L1.
  static constexpr Patch kForward = {.rows = 2, .cols = Lane::kChannels};
  static constexpr Patch kBackward = {.rows = std::max<int>(8 * kVectorBytes / sizeof(Taps), 2),
                                      .cols = Lane::kChannels,
                                      .most_across = kWarpSize};

  explicit RunKernel(const Convolution& conv) : conv_(conv) {}

  static bool Fits(const Tensor& values, const Tensor& taps) {
    return Values::Fits(values) && Taps::Fits(taps);
  }

  __device__ void Forward(int64_t first, int64_t col, const Matrix<T>& out) const {
    constexpr int kRows = kForward.rows;
    const Run<Taps, kRows> taps(conv_.kernels, first, col * kWidth);
    const Run<Values, kReach + kRows> inputs(conv_.x, first - kReach, col);
    const Owners<kReach + kRows> owners(conv_.segments, first - kReach, conv_.x.rows);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const Values sums = Values::Generate([&](int channel) {
        float sum = 0;
#pragma unroll
        for (int w = 0; w < kWidth; ++w) {
          const float input = owners.AreTogether(kReach + i, i + w) ? inputs[i + w][channel] : 0;
          sum = fmaf(input, taps[i][channel * kWidth + w], sum);
        }
        return sum;
      });
      if (first + i < conv_.x.rows) sums.Store(out[first + i] + col);
    }
  }

  __device__ void Backward(int64_t first, int64_t col, const Matrix<const T>& dy,
                           const Matrix<T>& dx, const Matrix<T>& dkernels) const {
    constexpr int kRows = kBackward.rows;
    const Run<Taps, kRows + kReach> taps(conv_.kernels, first, col * kWidth);
    const Run<Values, kRows + kReach> incoming(dy, first, col);
    const Run<Values, kReach + kRows> inputs(conv_.x, first - kReach, col);
    const Owners<kReach + kRows + kReach> owners(conv_.segments, first - kReach, conv_.x.rows);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const Taps products = Taps::Generate([&](int tap) {
        const int channel = tap / kWidth;
        const int source = i + tap % kWidth;
        return incoming[i][channel] *
               (owners.AreTogether(kReach + i, source) ? inputs[source][channel] : 0);
      });
      const Values sums = Values::Generate([&](int channel) {
        float sum = 0;
#pragma unroll
        for (int ahead = 0; ahead < kWidth; ++ahead) {
          const float tap = taps[i + ahead][channel * kWidth + kReach - ahead];
          const float term = fmaf(incoming[i + ahead][channel], tap, sum);
          sum = owners.AreTogether(kReach + i, kReach + i + ahead) ? term : sum;
        }
        return sum;
      });
      if (first + i < conv_.x.rows) {
        products.Store(dkernels[first + i] + col * kWidth);
        sums.Store(dx[first + i] + col);
      }
    }
  }

 private:
  static constexpr int kReach = kWidth - 1;

  ConvView<Matrix<const T>> conv_;
};

// These two return false, having done nothing, if a tensor is not aligned.
template <typename T, int kWidth>
bool ForwardByRuns(CudaContext& context, const Convolution& conv, const Tensor& out) {
  using Kernel = RunKernel<T, kWidth>;
  if (!Kernel::Fits(conv.x.values(), conv.kernels)) return false;
  const Kernel kernel(conv);
  const Matrix<T> to(out);
  ForEachPatch(context, to.rows, to.cols, Kernel::kForward,
               [=] __device__(int64_t first, int64_t col) { kernel.Forward(first, col, to); });
  return true;
}

template <typename T, int kWidth>
bool BackwardByRuns(CudaContext& context, const Convolution& conv, const ConvGradients& gradients) {
  using Kernel = RunKernel<T, kWidth>;
  if (!Kernel::Fits(conv.x.values(), conv.kernels) ||
      !Kernel::Fits(gradients.dx, gradients.dkernels) || !Kernel::Values::Fits(gradients.dy)) {
    return false;
  }
  const Kernel kernel(conv);
  const Matrix<const T> dy(gradients.dy);
  const Matrix<T> dx(gradients.dx);
  const Matrix<T> dkernels(gradients.dkernels);
  ForEachPatch(context, dy.rows, dy.cols, Kernel::kBackward,
               [=] __device__(int64_t first, int64_t col) {
                 kernel.Backward(first, col, dy, dx, dkernels);
               });
  return true;
}

// Any width, dtype and alignment, an element at a time.
struct ElementKernel : ConvView<FloatMatrix> {
  using ConvView::ConvView;

  __device__ float Output(int64_t row, int64_t col) const {
    float sum = 0;
    for (int w = 0; w < width; ++w) sum = fmaf(Input(row, col, w), Tap(row, col, w), sum);
    return sum;
  }

  __device__ void StoreKernelGradient(int64_t row, int64_t col, float incoming,
                                      const FloatMatrix& dkernels) const {
    for (int w = 0; w < width; ++w)
      dkernels.StoreOne(row, col * width + w, incoming * Input(row, col, w));
  }

  __device__ float InputGradient(int64_t row, int64_t col, const FloatMatrix& dy) const {
    const int64_t readers = std::min<int64_t>(segments.From(row).size(), width);
    float sum = 0;
    for (int ahead = 0; ahead < readers; ++ahead)
      sum = fmaf(dy.LoadOne(row + ahead, col), Tap(row + ahead, col, width - 1 - ahead), sum);
    return sum;
  }

 private:
  __device__ float Tap(int64_t row, int64_t col, int w) const {
    return kernels.LoadOne(row, col * width + w);
  }

  __device__ float Input(int64_t row, int64_t col, int w) const {
    const RowRange visible = segments.UpTo(row);
    const int64_t position = visible.size() - width + w;
    if (position >= 0) return x.LoadOne(visible.begin + position, col);
    const int64_t past_end = (segments.Owner(row) + int64_t{1}) * width;
    return past && past_end > 0 ? past.LoadOne(past_end + position, col) : 0;
  }
};

// Calls `body(row, col)` for the elements that still need it: all of them, or if a RunKernel has
// `covered` them, those whose taps reach into a past.
template <typename Body>
void ForEachElementLeft(CudaContext& context, const Convolution& conv, bool covered,
                        const Body& body) {
  const Extent extent(conv.x.values());
  if (!covered) {
    ForEachPatch(context, extent.rows, extent.cols, {}, body);
  } else if (conv.past.defined()) {
    const SegmentsView segments(conv.x.segments());
    const int reach = WidthOf(conv.kernels) - 1;
    ForEachPatch(context, segments.sequences(), extent.cols, {},
                 [=] __device__(int64_t sequence, int64_t col) {
                   const RowRange rows = segments.Sequence(sequence);
                   const int64_t end = std::min(rows.begin + reach, rows.end);
                   for (int64_t row = rows.begin; row < end; ++row) body(row, col);
                 });
  }
}

}  // namespace

void AdvanceCache(CudaContext& context, const Convolution& conv, const ConvCache& cache) {
  WithDeviceType(conv.past, [&]<typename T>() {
    ForEachPatch(context, conv.x.segments().sequences(), conv.past.cols(), {},
                 CacheAdvancer<T>(conv, cache));
  });
}

void Convolve(CudaContext& context, const Convolution& conv, const Tensor& out) {
  const bool covered = TryWithVectors(conv.kernels, [&]<typename T, int kWidth>() {
    return ForwardByRuns<T, kWidth>(context, conv, out);
  });
  const ElementKernel kernel(conv);
  const FloatMatrix to(out);
  ForEachElementLeft(context, conv, covered, [=] __device__(int64_t row, int64_t col) {
    to.StoreOne(row, col, kernel.Output(row, col));
  });
}

void ConvolveBackward(CudaContext& context, const Convolution& conv,
                      const ConvGradients& gradients) {
  const bool covered = TryWithVectors(conv.kernels, [&]<typename T, int kWidth>() {
    return BackwardByRuns<T, kWidth>(context, conv, gradients);
  });
  const ElementKernel kernel(conv);
  const FloatMatrix dy(gradients.dy);
  const FloatMatrix dx(gradients.dx);
  const FloatMatrix dkernels(gradients.dkernels);
  ForEachElementLeft(context, conv, covered, [=] __device__(int64_t row, int64_t col) {
    kernel.StoreKernelGradient(row, col, dy.LoadOne(row, col), dkernels);
    dx.StoreOne(row, col, kernel.InputGradient(row, col, dy));
  });
}

}  // namespace reel::internal
