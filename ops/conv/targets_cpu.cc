#include <algorithm>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/conv/targets_kernels.h"

namespace reel::internal {
namespace {

// sums += values * every `width`th of `taps`.
template <typename T>
void AddTap(const T* values, const T* taps, int width, int64_t dim, T* sums) {
  for (int64_t col = 0; col < dim; ++col) sums[col] += values[col] * taps[col * width];
}

}  // namespace

void Convolve(CpuContext& context, const TargetConvolution& conv, const Tensor& out) {
  const TapRows rows(conv);
  const int width = WidthOf(conv.kernels);
  WithFloatType(out.dtype(), [&]<typename T>() {
    const Matrix<const T> x(conv.x.values());
    const Matrix<const T> kernels(conv.kernels);
    const Matrix<T> to(out);
    ParallelFor(context, x.rows, kernels.cols, [&](int64_t row) {
      std::fill_n(to[row], x.cols, 0);
      for (int tap = 0; tap < width; ++tap) {
        if (const int64_t source = rows.Source(row, width - 1 - tap); source >= 0)
          AddTap(x[source], kernels[row] + tap, width, x.cols, to[row]);
      }
    });
  });
}

void ConvolveBackward(CpuContext& context, const TargetConvolution& conv,
                      const ConvGradients& gradients) {
  const TapRows rows(conv);
  const int width = WidthOf(conv.kernels);
  WithFloatType(gradients.dy.dtype(), [&]<typename T>() {
    const Matrix<const T> x(conv.x.values());
    const Matrix<const T> kernels(conv.kernels);
    const Matrix<const T> dy(gradients.dy);
    const Matrix<T> dx(gradients.dx);
    const Matrix<T> dkernels(gradients.dkernels);
    ParallelFor(context, x.rows, 2 * kernels.cols, [&](int64_t row) {
      std::fill_n(dx[row], x.cols, 0);
      for (int tap = 0; tap < width; ++tap) {
        const int64_t source = rows.Source(row, width - 1 - tap);
        for (int64_t col = 0; col < x.cols; ++col)
          dkernels[row][col * width + tap] = source < 0 ? 0 : dy[row][col] * x[source][col];
        const RowRange readers = rows.Readers(row, width - 1 - tap);
        for (int64_t reader = readers.begin; reader < readers.end; ++reader)
          AddTap(dy[reader], kernels[reader] + tap, width, x.cols, dx[row]);
      }
    });
  });
}

}  // namespace reel::internal
