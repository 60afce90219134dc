#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/internal/normalized_row_cpu.h"
#include "reel/ops/norm/norm_kernels.h"

namespace reel::internal {
namespace {

template <typename T>
void BackwardRow(NormRule rule, const T* x, const T* dy, int64_t dim, const T* before, T* dx) {
  const NormalizedRow y(rule, x, dim);
  T sum = 0;
  T along_y = 0;
#pragma omp simd reduction(+ : sum, along_y)
  for (int64_t i = 0; i < dim; ++i) {
    sum += dy[i];
    along_y += dy[i] * y[i];
  }
  const T shift = sum * static_cast<T>(rule.mean_weight);
  const T slope = along_y * static_cast<T>(rule.square_weight);
  if (before == nullptr) {
    std::fill_n(dx, dim, 0);
  } else if (before != dx) {
    std::copy_n(before, dim, dx);
  }
#pragma omp simd
  for (int64_t i = 0; i < dim; ++i) dx[i] += y.factor() * (dy[i] - shift - y[i] * slope);
}

}  // namespace

void Normalize(CpuContext& context, NormRule rule, const Tensor& x, const Tensor& y) {
  WithFloatType(x.dtype(), [&]<typename T>() {
    const Matrix<const T> in(x);
    const Matrix<T> out(y);
    ParallelFor(context, in.rows, in.cols, [&](int64_t row) {
      const NormalizedRow normalized(rule, in[row], in.cols);
      T* to = out[row];
      for (int64_t i = 0; i < in.cols; ++i) to[i] = normalized[i];
    });
  });
}

void NormalizeBackward(CpuContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
                       const Gradient::Update& dx) {
  WithFloatType(x.dtype(), [&]<typename T>() {
    const Matrix<const T> in(x);
    const Matrix<const T> incoming(dy);
    const Matrix<const T> before(dx.before);
    const Matrix<T> out(dx.after);
    ParallelFor(context, in.rows, in.cols, [&](int64_t row) {
      BackwardRow(rule, in[row], incoming[row], in.cols, before[row], out[row]);
    });
  });
}

}  // namespace reel::internal
