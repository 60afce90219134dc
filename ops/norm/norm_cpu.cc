#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/internal/normalized_row_cpu.h"
#include "reel/ops/norm/norm_kernels.h"

namespace reel::internal {
namespace {

template <typename T>
void BackwardRow(NormRule rule, NormalizedRow<T> y, const T* dy, int64_t dim, const T* before,
                 T* dx) {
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

void Normalize(CpuContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
               const Gradient::Update& out) {
  WithFloatType(x.dtype(), [&]<typename T>() {
    const Matrix<const T> in(x);
    const Matrix<const T> incoming(dy);
    const Matrix<const T> before(out.before);
    const Matrix<T> after(out.after);
    ParallelFor(context, in.rows, in.cols, [&](int64_t row) {
      const NormalizedRow y(rule, in[row], in.cols);
      if (incoming.data == nullptr) {
        T* to = after[row];
        for (int64_t i = 0; i < in.cols; ++i) to[i] = y[i];
      } else {
        BackwardRow(rule, y, incoming[row], in.cols, before[row], after[row]);
      }
    });
  });
}

}  // namespace reel::internal
