#include "gated_mean.h"

#include "reel/autograd/tape.h"
#include "reel/core/error.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/norm/norm.h"

namespace {

using reel::Tensor;

enum class Direction : uint8_t { kForward, kBackward };

// Forwards, a running sum is divided by its count. The transpose of that divides, and then sums
// from the end. Rows may be strided, and spare ones stay zero.
template <typename T>
void Scan(Direction direction, const Tensor& in, std::span<const int64_t> offsets,
          const Tensor& out) {
  const bool forward = direction == Direction::kForward;
  for (size_t sequence = 0; sequence + 1 < offsets.size(); ++sequence) {
    const int64_t length = offsets[sequence + 1] - offsets[sequence];
    std::vector<T> sums(in.cols());
    for (int64_t step = 0; step < length; ++step) {
      const int64_t i = forward ? step : length - 1 - step;
      const T* from = in.data<T>() + (offsets[sequence] + i) * in.row_stride();
      T* to = out.data<T>() + (offsets[sequence] + i) * out.row_stride();
      const T share = T{1} / static_cast<T>(i + 1);
      for (int64_t col = 0; col < in.cols(); ++col) {
        sums[col] += forward ? from[col] : share * from[col];
        to[col] = forward ? share * sums[col] : sums[col];
      }
    }
  }
}

// Training is in f32, and GradCheck in f64.
Tensor Scanned(Direction direction, const Tensor& in, const reel::Segments& segments) {
  Tensor out = Tensor::Zeros(in.shape(), in.dtype(), in.device());
  const auto scan = in.dtype() == reel::DType::kF64 ? Scan<double> : Scan<float>;
  scan(direction, in, segments.offsets().span<const int64_t>(), out);
  return out;
}

}  // namespace

reel::Jagged RunningMean(const reel::Jagged& x) {
  reel::Require(!x.values().device().is_cuda(), "RunningMean", "needs the CPU, got ", x.values());
  const Tensor y = Scanned(Direction::kForward, x.values(), x.segments());
  reel::Record("RunningMean", y, {x.values()},
               [segments = x.segments()](const Tensor& dy, reel::Gradient& dx) {
                 dx.Add(Scanned(Direction::kBackward, dy, segments));
               });
  return x.With(y);
}

reel::Jagged GatedMean::Forward(const reel::Jagged& x) const {
  const reel::Jagged normed = LayerNorm(x);
  return x + project_(Sigmoid(gate_(normed)) * RunningMean(normed));
}
