#include "reel/ops/reduce/reduce.h"

#include <algorithm>
#include <limits>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/sum_rows.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/reduce/reduce_kernels.h"

namespace reel {
namespace {

using internal::Dispatch;

void RequireAxis(std::string_view op, const Tensor& x, int axis) {
  internal::RequireFloats(op, "x", x);
  Require(x.rank() == 2 && (axis == 0 || axis == 1), op, "needs axis 0 or 1 of a matrix, got axis ",
          axis, " of ", x);
}

// A vector or a scalar is one row.
Tensor AsMatrix(std::string_view op, const Tensor& x) {
  internal::RequireFloats(op, "x", x);
  const Extent extent(x);
  return x.Reshape({extent.rows, extent.cols});
}

Tensor Divided(const Tensor& sum, int64_t count) {
  return sum / static_cast<double>(std::max<int64_t>(count, 1));
}

Tensor LargestColumns(std::string_view op, const Tensor& x, int64_t k) {
  const TraceScope trace(op);
  internal::RequireMatrix(op, "x", x);
  Require(x.cols() < std::numeric_limits<int32_t>::max(), op, x, " has too many columns");
  Tensor ids = x.EmptyLike({x.rows(), k}, DType::kI32);
  Dispatch(x, [&](auto& context) { FindLargest(context, x, ids); });
  return ids;
}

Tensor SoftmaxOfRows(std::string_view op, bool log, const Tensor& x) {
  const TraceScope trace(op);
  internal::RequireFloats(op, "x", x);
  Require(x.rank() == 1 || x.rank() == 2, op, "x must be a vector or a matrix, got ", x);
  const auto run = [log, x](const Tensor& out, const Tensor& dy) {
    Dispatch(x,
             [&](auto& context) { RunSoftmax(context, internal::SoftmaxPass{log, x, out, dy}); });
  };
  Tensor y = x.EmptyLike();
  run(y, {});
  Record(op, y, {x}, [run](const Tensor& dy, Gradient& dx) { run(dx.Overwrite(), dy); });
  return y;
}

}  // namespace

Tensor Sum(const Tensor& x, int axis) {
  const TraceScope trace("Sum");
  RequireAxis("Sum", x, axis);
  Tensor y = x.EmptyLike(axis == 0 ? Shape{1, x.cols()} : Shape{x.rows(), 1}, SumType(x.dtype()));
  if (x.size() == 0) {
    y.SetZero();
  } else if (axis == 0) {
    internal::SumRows(x, y.Reshape({x.cols()}));
  } else {
    Dispatch(x, [&](auto& context) { SumEachRow(context, x, y); });
  }
  Record("Sum", y, {x},
         [shape = x.shape()](const Tensor& dy, Gradient& dx) { dx.Add(Broadcast(dy, shape)); });
  return y;
}

Tensor Sum(const Tensor& x) {
  const Tensor by_row = Sum(AsMatrix("Sum", x), 1);
  return Sum(by_row.Reshape({1, by_row.rows()}), 1).Reshape({});
}

Tensor Mean(const Tensor& x) {
  const TraceScope trace("Mean");
  return Divided(Sum(AsMatrix("Mean", x)), x.size());
}

Tensor Mean(const Tensor& x, int axis) {
  const TraceScope trace("Mean");
  RequireAxis("Mean", x, axis);
  return Divided(Sum(x, axis), x.shape()[axis]);
}

Tensor Max(const Tensor& x, int axis) {
  const TraceScope trace("Max");
  RequireAxis("Max", x, axis);
  Require(x.shape()[axis] > 0, "Max", x, " has nothing along axis ", axis);
  return axis == 1 ? GatherColumns(x, ArgMax(x)) : Max(Transpose(x), 1).Reshape({1, x.cols()});
}

Tensor Max(const Tensor& x) {
  const Tensor by_row = Max(AsMatrix("Max", x), 1);
  return Max(by_row.Reshape({1, by_row.rows()}), 1).Reshape({});
}

Tensor ArgMax(const Tensor& x) { return LargestColumns("ArgMax", x, 1).Reshape({x.rows()}); }

TopColumns TopK(const Tensor& x, int64_t k) {
  Require(k > 0 && k <= x.cols(), "TopK", "cannot take ", k, " of each row of ", x);
  const Tensor ids = LargestColumns("TopK", x, k);
  return {GatherColumns(x, ids), ids};
}

Tensor Softmax(const Tensor& x) { return SoftmaxOfRows("Softmax", false, x); }
Tensor LogSoftmax(const Tensor& x) { return SoftmaxOfRows("LogSoftmax", true, x); }

}  // namespace reel
