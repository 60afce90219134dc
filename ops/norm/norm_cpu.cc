#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/internal/normalized_row_cpu.h"
#include "reel/ops/norm/norm_kernels.h"

namespace reel::internal {

void Normalize(CpuContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
               const Gradient::Update& out) {
  WithFloatType(x.dtype(), [&]<typename T>() {
    const Matrix<const T> in(x);
    const Matrix<const T> incoming(dy);
    const Matrix<const T> before(out.before);
    const Matrix<T> after(out.after);
    const int64_t dim = in.cols;
    static constexpr int64_t kGroup = NormalizedRows<T>::kMost;
    ParallelFor(context, CeilDiv(in.rows, kGroup), kGroup * dim, [&](int64_t group) {
      const int64_t first = group * kGroup;
      const int64_t count = std::min(kGroup, in.rows - first);
      const NormalizedRows ys(rule, in[first], in.stride, count, dim);
      if (incoming.data != nullptr)
        return ys.Backward(From(incoming, first), From(before, first), From(after, first));
      for (int64_t r = 0; r < count; ++r)
        UpdateRow<T>(nullptr, after[first + r], dim, [y = ys[r]](int64_t i) { return y[i]; });
    });
  });
}

}  // namespace reel::internal
