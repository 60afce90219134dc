#include <array>

#include <absl/functional/function_ref.h>

#include "reel/core/internal/cpu_lanes.h"
#include "reel/ops/conv/conv_kernels.h"

namespace reel::internal {
namespace {

// The taps of the channels from `col` on, with an entry for each tap.
template <typename Lanes, int kWidth, typename T>
std::array<Lanes, kWidth> LoadTaps(const T* row, int64_t col) {
  return Lanes::Deinterleave(Unrolled<kWidth>(
      [&]<int kI>() { return Lanes::Load(row + col * kWidth + kI * Lanes::kCols); }));
}

template <typename Lanes, size_t kWidth, typename T>
void StoreTaps(const std::array<Lanes, kWidth>& taps, T* row, int64_t col, Route route) {
  const std::array<Lanes, kWidth> flat = Lanes::Interleave(taps);
#pragma GCC unroll 8
  for (size_t i = 0; i < kWidth; ++i) flat[i].Store(row + col * kWidth + i * Lanes::kCols, route);
}

template <typename Lanes, size_t kWidth>
Lanes SumOfProducts(const std::array<Lanes, kWidth>& inputs,
                    const std::array<Lanes, kWidth>& taps) {
  Lanes sum = Lanes::Of(0);
#pragma GCC unroll 8
  for (size_t w = 0; w < kWidth; ++w) sum = sum.PlusProduct(inputs[w], taps[w]);
  return sum;
}

// The rows that one row's taps multiply. Null stands for zeros.
template <typename T, int kWidth>
class Window {
 public:
  Window(const ConvView<Matrix<const T>>& conv, int64_t row) {
    const RowRange visible = conv.segments.UpTo(row);
    const int64_t past_end = (conv.segments.Owner(row) + int64_t{1}) * kWidth;
    for (int w = 0; w < kWidth; ++w) {
      const int64_t position = visible.size() - kWidth + w;
      if (position >= 0) {
        rows_[w] = conv.x[visible.begin + position];
      } else if (conv.past.data != nullptr && past_end > 0) {
        rows_[w] = conv.past[past_end + position];
      }
    }
  }

  template <typename Lanes>
  std::array<Lanes, kWidth> Load(int64_t col) const {
    if (rows_.back() != nullptr) PrefetchBeyond<1>(rows_.back() + col);
    return Unrolled<kWidth>([&]<int kW>() {
      return rows_[kW] != nullptr ? Lanes::Load(rows_[kW] + col) : Lanes::Of(0);
    });
  }

 private:
  std::array<const T*, kWidth> rows_ = {};
};

// Each of the next three works on one row.
template <typename T, int kWidth>
struct Forward {
  template <typename Lanes>
  void operator()(int64_t col) const {
    PrefetchBeyond<Lanes::kCols * kWidth>(taps + col * kWidth);
    SumOfProducts(window.template Load<Lanes>(col), LoadTaps<Lanes, kWidth>(taps, col))
        .Store(out + col, route);
  }

  Window<T, kWidth> window;
  const T* taps;
  T* out;
  Route route;
};

template <typename T, int kWidth>
struct Backward {
  template <typename Lanes>
  void operator()(int64_t col) const {
    const int64_t furthest = row + std::clamp<int64_t>(readers - 1, 0, kWidth - 1);
    PrefetchBeyond<1>(dy[furthest] + col);
    PrefetchBeyond<Lanes::kCols * kWidth>(kernels[furthest] + col * kWidth);
    const Lanes incoming = Lanes::Load(dy[row] + col);
    const std::array inputs = window.template Load<Lanes>(col);
    StoreTaps(Unrolled<kWidth>([&]<int kW>() { return incoming * inputs[kW]; }), dtaps, col,
              dtaps_route);

    const auto later_dy = Unrolled<kWidth>([&]<int kAhead>() {
      return kAhead < readers ? Lanes::Load(dy[row + kAhead] + col) : Lanes::Of(0);
    });
    const auto later_taps = Unrolled<kWidth>([&]<int kAhead>() {
      return kAhead < readers
                 ? LoadTaps<Lanes, kWidth>(kernels[row + kAhead], col)[kWidth - 1 - kAhead]
                 : Lanes::Of(0);
    });
    SumOfProducts(later_dy, later_taps).Store(dx + col, dx_route);
  }

  Window<T, kWidth> window;
  int64_t row;
  // The rows from this one to the end of its sequence.
  int64_t readers;
  Matrix<const T> dy;
  Matrix<const T> kernels;
  T* dx;
  Route dx_route;
  T* dtaps;
  Route dtaps_route;
};

template <typename T, int kWidth>
struct Step {
  template <typename Lanes>
  void operator()(int64_t col) const {
    PrefetchBeyond<1>(x + col);
    PrefetchBeyond<Lanes::kCols * kWidth>(taps + col * kWidth);
    if (source != nullptr) PrefetchBeyond<Lanes::kCols * kWidth>(source + col * kWidth);
    const auto zeros = Unrolled<kWidth>([]<int>() { return Lanes::Of(0); });
    const std::array old = source != nullptr ? LoadTaps<Lanes, kWidth>(source, col) : zeros;
    const auto inputs = Unrolled<kWidth>(
        [&]<int kW>() { return kW + 1 < kWidth ? old[(kW + 1) % kWidth] : Lanes::Load(x + col); });
    if (target != nullptr) StoreTaps(inputs, target, col, Route::kCached);
    SumOfProducts(inputs, LoadTaps<Lanes, kWidth>(taps, col)).Store(out + col, route);
  }

  const T* x;
  const T* taps;
  // Rows of the cache, or null.
  const T* source;
  T* target;
  T* out;
  Route route;
};

// Calls `body.operator()<T, kWidth>()` for the stored type and the width of `kernels`.
template <typename Body>
void WithTypeAndWidth(const Tensor& kernels, const Body& body) {
  WithStorageType(kernels.dtype(), [&]<typename T>() {
    WithWidth(kernels, [&]<int kWidth>() { body.template operator()<T, kWidth>(); });
  });
}

// One parallel loop serves every instance.
void ForEachRow(CpuContext& context, const Tensor& kernels, absl::FunctionRef<void(int64_t)> body) {
  ParallelFor(context, kernels.rows(), kernels.cols(), body);
}

}  // namespace

void AdvanceCache(CpuContext& context, const Convolution& conv, const ConvCache& cache) {
  WithStorageType(conv.past.dtype(), [&]<typename T>() {
    const CacheAdvancer<T> advance(conv, cache);
    const int64_t dim = conv.past.cols();
    ParallelFor(context, conv.x.segments().sequences(), conv.kernels.cols(), [&](int64_t sequence) {
      for (int64_t channel = 0; channel < dim; ++channel) advance(sequence, channel);
    });
  });
}

void Convolve(CpuContext& context, const Convolution& conv, const Tensor& out) {
  const Route route = RouteTo(out);
  WithTypeAndWidth(conv.kernels, [&]<typename T, int kWidth>() {
    const ConvView<Matrix<const T>> view(conv);
    const Matrix<T> to(out);
    ForEachRow(context, conv.kernels, [&](int64_t row) {
      ForEachLanes<T>(to.cols, Forward<T, kWidth>{{view, row}, view.kernels[row], to[row], route});
    });
  });
}

void ConvolveBackward(CpuContext& context, const Convolution& conv,
                      const ConvGradients& gradients) {
  const Route dx_route = RouteTo(gradients.dx);
  const Route dtaps_route = RouteTo(gradients.dkernels);
  WithTypeAndWidth(conv.kernels, [&]<typename T, int kWidth>() {
    const ConvView<Matrix<const T>> view(conv);
    const Matrix<const T> dy(gradients.dy);
    const Matrix<T> dx(gradients.dx);
    const Matrix<T> dkernels(gradients.dkernels);
    ForEachRow(context, conv.kernels, [&](int64_t row) {
      ForEachLanes<T>(dx.cols, Backward<T, kWidth>{{view, row},
                                                   row,
                                                   view.segments.From(row).size(),
                                                   dy,
                                                   view.kernels,
                                                   dx[row],
                                                   dx_route,
                                                   dkernels[row],
                                                   dtaps_route});
    });
  });
}

void ConvolveStep(CpuContext& context, const ConvStep& step) {
  const Route route = RouteTo(step.out);
  WithTypeAndWidth(step.kernels, [&]<typename T, int kWidth>() {
    const StepView<Matrix<T>> view(step);
    const auto in_cache = [&](int64_t slot) { return slot < 0 ? nullptr : view.cache[slot]; };
    ForEachRow(context, step.kernels, [&](int64_t row) {
      ForEachLanes<T>(
          view.x.cols,
          Step<T, kWidth>{view.x[row], view.kernels[row], in_cache(view.slots.Source(row)),
                          in_cache(view.slots.Target(row)), view.out[row], route});
    });
  });
}

}  // namespace reel::internal
