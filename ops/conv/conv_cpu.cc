#include <array>
#include <vector>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/conv/conv_kernels.h"

namespace reel::internal {
namespace {

// One row of the convolution at a time. A tap that falls outside the sequence points at zeros,
// which keeps the inner loops free of branches.
template <typename T, int kWidth>
class Convolution {
 public:
  Convolution(const Jagged& x, const Tensor& kernels)
      : segments_(x.segments()), x_(x.values()), kernels_(kernels), zeros_(kernels.cols()) {}

  void Forward(int64_t row, T* out) const {
    const Rows inputs = Inputs(row);
    const T* taps = kernels_[row];
#pragma omp simd
    for (int64_t d = 0; d < x_.cols; ++d) {
      T sum = 0;
      for (int w = 0; w < kWidth; ++w) sum += inputs[w][d] * taps[d * kWidth + w];
      out[d] = sum;
    }
  }

  void KernelGradient(int64_t row, const T* dy, T* dtaps) const {
    const Rows inputs = Inputs(row);
#pragma omp simd
    for (int64_t d = 0; d < x_.cols; ++d) {
      for (int w = 0; w < kWidth; ++w) dtaps[d * kWidth + w] = dy[d] * inputs[w][d];
    }
  }

  void InputGradient(int64_t row, const Matrix<const T>& dy, T* dx) const {
    std::fill_n(dx, x_.cols, 0);
    const int64_t readers = std::min<int64_t>(segments_.From(row).size(), kWidth);
    for (int64_t ahead = 0; ahead < readers; ++ahead) {
      const T* incoming = dy[row + ahead];
      const T* taps = kernels_[row + ahead] + (kWidth - 1 - ahead);
#pragma omp simd
      for (int64_t d = 0; d < x_.cols; ++d) dx[d] += incoming[d] * taps[d * kWidth];
    }
  }

 private:
  using Rows = std::array<const T*, kWidth>;

  Rows Inputs(int64_t row) const {
    const RowRange visible = segments_.UpTo(row);
    Rows inputs{};
    for (int w = 0; w < kWidth; ++w) {
      const int64_t source = row - (kWidth - 1) + w;
      inputs[w] = visible.Contains(source) ? x_[source] : zeros_.data();
    }
    return inputs;
  }

  SegmentsView segments_;
  Matrix<const T> x_;
  Matrix<const T> kernels_;
  std::vector<T> zeros_;
};

}  // namespace

void Convolve(CpuContext& context, const Jagged& x, const Tensor& kernels, const Tensor& out) {
  WithFloatType(out.dtype(), [&]<typename T>() {
    const Matrix<T> to(out);
    WithWidth(kernels, [&]<int kWidth>() {
      const Convolution<T, kWidth> conv(x, kernels);
      ParallelFor(context, to.rows, kernels.cols(),
                  [&](int64_t row) { conv.Forward(row, to[row]); });
    });
  });
}

void ConvolveBackward(CpuContext& context, const Jagged& x, const Tensor& kernels,
                      const ConvGradients& gradients) {
  WithFloatType(kernels.dtype(), [&]<typename T>() {
    const Matrix<const T> dy(gradients.dy);
    const Matrix<T> dx(gradients.dx);
    const Matrix<T> dkernels(gradients.dkernels);
    WithWidth(kernels, [&]<int kWidth>() {
      const Convolution<T, kWidth> conv(x, kernels);
      ParallelFor(context, dy.rows, kernels.cols(), [&](int64_t row) {
        conv.KernelGradient(row, dy[row], dkernels[row]);
        conv.InputGradient(row, dy, dx[row]);
      });
    });
  });
}

}  // namespace reel::internal
