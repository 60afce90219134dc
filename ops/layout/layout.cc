#include "reel/ops/layout/layout.h"

#include <algorithm>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/layout/layout_kernels.h"
#include "reel/ops/reduce/reduce.h"

namespace reel {
namespace {

using Kind = internal::Source::Kind;

void Rearrange(Kind kind, const Tensor& x, const Tensor& out, const Tensor& ids = {}) {
  internal::Source source = {kind, ids.data<int32_t>()};
  if (ids.defined()) source.width = ids.cols();
  if (kind == Kind::kTransposed && x.rank() == 3) source.width = x.shape()[2];
  internal::Dispatch(x, [&](auto& context) { internal::Rearrange(context, source, x, out); });
}

// Picks or places the columns of x, for a result with `cols`. Each undoes the other's gradient.
Tensor MoveColumns(std::string_view op, Kind kind, const Tensor& x, const Tensor& given,
                   int64_t cols) {
  const TraceScope trace(op);
  internal::RequireMatrix(op, "x", x);
  const bool picks = kind == Kind::kPicked;
  const Tensor ids = internal::NarrowIds(op, given);
  const int64_t count = picks ? cols : x.cols();
  internal::RequireIds(op, "ids", ids,
                       ids.rank() == 1 && count == 1 ? Shape{x.rows()} : Shape{x.rows(), count},
                       x.device(), picks ? x.cols() : cols, "columns");
  Tensor y = x.EmptyLike({x.rows(), cols}, x.dtype());
  Rearrange(kind, x, y, ids);
  Record(op, y, {x}, [ids, picks](const Tensor& dy, Gradient& dx) {
    Rearrange(picks ? Kind::kPlaced : Kind::kPicked, dy, dx.Overwrite(), ids);
  });
  return y;
}

Tensor Slice(const Tensor& x, int axis, int64_t begin, int64_t count) {
  return axis == 0 ? x.Rows(begin, begin + count) : x.Columns(begin, begin + count);
}

// The shape of `part`, had it `size` along the axis.
Shape Resized(const Tensor& part, int axis, int64_t size) {
  return axis == 0 ? part.shape().WithRows(size) : Shape{part.rows(), size};
}

}  // namespace

bool CanBroadcast(const Shape& from, const Shape& to) {
  if (from == to || from.size() == 1) return true;
  return to.rank() == 2 &&
         (from == Shape{to[1]} || from == Shape{1, to[1]} || from == Shape{to[0], 1});
}

Tensor Broadcast(const Tensor& x, const Shape& shape) {
  constexpr std::string_view kOp = "Broadcast";
  const TraceScope trace(kOp);
  internal::RequireFloats(kOp, "x", x);
  Require(CanBroadcast(x.shape(), shape), kOp, x, " is no scalar, row or column of ", shape);
  if (x.shape() == shape) return x;
  Tensor y = x.EmptyLike(shape, x.dtype());
  Rearrange(Kind::kRepeated, x, y);
  Record(kOp, y, {x}, [from = x.shape()](const Tensor& dy, Gradient& dx) {
    const bool is_column = from.rank() == 2 && from == Shape{dy.rows(), 1};
    dx.Add((from.size() == 1 ? Sum(dy) : Sum(dy, is_column ? 1 : 0)).Reshape(from));
  });
  return y;
}

Tensor Transpose(const Tensor& x) {
  constexpr std::string_view kOp = "Transpose";
  const TraceScope trace(kOp);
  internal::RequireFloats(kOp, "x", x);
  Require(x.rank() == 2 || x.rank() == 3, kOp, "x must be a matrix or a batch of them, got ", x);
  const Shape& from = x.shape();
  Tensor y = x.EmptyLike(x.rank() == 2 ? Shape{from[1], from[0]} : Shape{from[0], from[2], from[1]},
                         x.dtype());
  Rearrange(Kind::kTransposed, x, y);
  Record(kOp, y, {x},
         [](const Tensor& dy, Gradient& dx) { Rearrange(Kind::kTransposed, dy, dx.Overwrite()); });
  return y;
}

Tensor Concat(const std::vector<Tensor>& parts, int axis) {
  constexpr std::string_view kOp = "Concat";
  const TraceScope trace(kOp);
  Require(!parts.empty(), kOp, "there are no parts");
  const Tensor& first = parts.front();
  internal::RequireFloats(kOp, "each part", first);
  DType dtype = first.dtype();
  std::vector<int64_t> offsets = {0};
  for (const Tensor& part : parts) {
    Require((axis == 0 && part.rank() > 0) || (axis == 1 && part.rank() == 2), kOp, "cannot join ",
            part, " along axis ", axis);
    internal::RequireOperand(kOp, "each part", part, Resized(first, axis, part.shape()[axis]),
                             first);
    if (part.dtype() != dtype) dtype = DType::kF32;
    offsets.push_back(offsets.back() + part.shape()[axis]);
  }

  Tensor y = first.EmptyLike(Resized(first, axis, offsets.back()), dtype);
  const auto share = [axis, offsets](const Tensor& whole, size_t part) {
    return Slice(whole, axis, offsets[part], offsets[part + 1] - offsets[part]);
  };
  for (size_t part = 0; part < parts.size(); ++part) share(y, part).CopyFrom(parts[part]);
  if (Tape* tape = Tape::Recording(parts)) {
    tape->Append(kOp, y, parts, [share](const Tensor& dy, std::span<Gradient> dparts) {
      for (size_t part = 0; part < dparts.size(); ++part) dparts[part].Add(share(dy, part));
    });
  }
  return y;
}

Jagged Concat(const std::vector<Jagged>& parts) {
  std::vector<Tensor> values(parts.size());
  std::ranges::transform(parts, values.begin(), &Jagged::values);
  for (const Jagged& part : parts) part.segments().RequireSame("Concat", parts.front().segments());
  const Tensor joined = Concat(values, 1);
  return parts.front().With(joined);
}

Tensor GatherColumns(const Tensor& x, const Tensor& ids) {
  return MoveColumns("GatherColumns", Kind::kPicked, x, ids, ids.cols());
}

Tensor ScatterColumns(const Tensor& x, const Tensor& ids, int64_t cols) {
  return MoveColumns("ScatterColumns", Kind::kPlaced, x, ids, cols);
}

}  // namespace reel
