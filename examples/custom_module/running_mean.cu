// One kernel for both devices. Where there is no nvcc, this file is compiled as C++.
#include "reel/autograd/tape.h"
#include "reel/core/kernel.h"
#include "reel/core/profile.h"
#include "running_mean.h"

namespace {

using reel::Tensor;

enum class Direction : uint8_t { kForward, kBackward };

// A call walks one column of one sequence. Forwards, a running sum is divided by its count. The
// transpose of that divides, and then sums from the end.
template <typename T>
struct MeanKernel {
  REEL_HOST_DEVICE void operator()(int64_t index) const {
    using Sum = reel::Wide<T>;
    const bool forward = direction == Direction::kForward;
    const reel::RowRange rows = segments.Sequence(index / in.cols);
    const int64_t col = index % in.cols;
    Sum sum = 0;
    for (int64_t step = 0; step < rows.size(); ++step) {
      const int64_t i = forward ? step : rows.size() - 1 - step;
      const Sum share = 1 / static_cast<Sum>(i + 1);
      const auto value = static_cast<Sum>(in[rows.begin + i][col]);
      sum += forward ? value : share * value;
      out[rows.begin + i][col] = static_cast<T>(forward ? share * sum : sum);
    }
  }

  Direction direction;
  reel::SegmentsView segments;
  reel::Matrix<const T> in;
  reel::Matrix<T> out;
};

// The launch depends on shapes alone, so it can be part of a CUDA graph. Spare rows stay zero.
Tensor Walk(Direction direction, const Tensor& in, const reel::Segments& segments) {
  Tensor out = Tensor::Zeros(in.shape(), in.dtype(), in.device());
  reel::WithElementType(in.dtype(), [&]<typename T>() {
    reel::RunKernel(in.device(), segments.sequences() * in.cols(),
                    MeanKernel<T>{direction, reel::SegmentsView(segments),
                                  reel::Matrix<const T>(in), reel::Matrix<T>(out)});
  });
  return out;
}

}  // namespace

reel::Jagged RunningMean(const reel::Jagged& x) {
  const reel::TraceScope trace("RunningMean");
  const Tensor y = Walk(Direction::kForward, x.values(), x.segments());
  reel::Record("RunningMean", y, {x.values()},
               [segments = x.segments()](const Tensor& dy, reel::Gradient& dx) {
                 dx.Add(Walk(Direction::kBackward, dy, segments));
               });
  return x.With(y);
}
