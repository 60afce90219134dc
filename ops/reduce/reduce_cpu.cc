#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/reduce/reduce_kernels.h"

namespace reel::internal {
namespace {

// In f64, since a row may be a whole tensor.
template <typename T>
T SumOf(const T* values, int64_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) sum += values[i];
  return static_cast<T>(sum);
}

template <typename T>
void SoftmaxRow(bool log, const T* x, const T* dy, int64_t count, T* out) {
  const T peak = Largest(x, count);
  std::copy_n(x, count, out);
  const T total = Exponentiate<T>(out, count, 1, peak);
  Rescale(out, count, 1 / total);
  if (dy != nullptr) {
    const T shift = log ? SumOf(dy, count) : Dot(dy, out, count);
    for (int64_t i = 0; i < count; ++i)
      out[i] = log ? dy[i] - out[i] * shift : out[i] * (dy[i] - shift);
  } else if (log) {
    const T log_total = std::log(total);
    for (int64_t i = 0; i < count; ++i) out[i] = x[i] - peak - log_total;
  }
}

}  // namespace

void SumEachRow(CpuContext& context, const Tensor& x, const Tensor& sums) {
  WithFloatType(x.dtype(), [&]<typename T>() {
    const Matrix<const T> in(x);
    T* out = sums.data<T>();
    ParallelFor(context, in.rows, in.cols,
                [&](int64_t row) { out[row] = SumOf(in[row], in.cols); });
  });
}

void FindLargest(CpuContext& context, const Tensor& x, const Tensor& ids) {
  const Matrix<int32_t> out(ids);
  WithFloatType(x.dtype(), [&]<typename T>() {
    const Matrix<const T> in(x);
    ParallelFor(context, in.rows, in.cols * out.cols, [&](int64_t row) {
      Contender<T> taken;
      for (int64_t place = 0; place < out.cols; ++place) {
        Contender<T> best;
        for (int32_t col = 0; col < in.cols; ++col) {
          const Contender<T> next = {in[row][col], col};
          best = best.Versus(place == 0 ? next : next.After(taken));
        }
        taken = best;
        out[row][place] = best.col;
      }
    });
  });
}

void RunSoftmax(CpuContext& context, const SoftmaxPass& pass) {
  WithFloatType(pass.x.dtype(), [&]<typename T>() {
    const Matrix<const T> x(pass.x);
    const Matrix<const T> dy(pass.dy);
    const Matrix<T> out(pass.out);
    ParallelFor(context, x.rows, x.cols,
                [&](int64_t row) { SoftmaxRow(pass.log, x[row], dy[row], x.cols, out[row]); });
  });
}

}  // namespace reel::internal
