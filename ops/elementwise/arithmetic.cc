#include "reel/ops/elementwise/arithmetic.h"

#include <algorithm>
#include <utility>

#include "reel/ops/elementwise/apply_kernels.h"
#include "reel/ops/layout/layout.h"

namespace reel {
namespace {

using internal::Align;
using internal::ApplyFormula;

}  // namespace

internal::Operands internal::Align(std::string_view op, Tensor a, Tensor b) {
  RequireFloats(op, "a", a);
  RequireOperand(op, "b", b, b.shape(), a);
  if (a.shape() != b.shape()) {
    const Shape shape = CommonShape(op, a, b);
    a = Broadcast(a, shape);
    b = Broadcast(b, shape);
  }
  Tensor y = (SizeOf(a.dtype()) >= SizeOf(b.dtype()) ? a : b).EmptyLike();
  return {std::move(a), std::move(b), std::move(y)};
}

Shape internal::CommonShape(std::string_view op, const Tensor& a, const Tensor& b) {
  const bool a_fits = CanBroadcast(a.shape(), b.shape());
  const bool b_fits = CanBroadcast(b.shape(), a.shape());
  if (a_fits || b_fits) return (b_fits && (!a_fits || a.rank() > b.rank()) ? a : b).shape();
  const Shape outer = {std::max(a.rows(), b.rows()), std::max(a.cols(), b.cols())};
  Require(a.rank() == 2 && b.rank() == 2 && CanBroadcast(a.shape(), outer) &&
              CanBroadcast(b.shape(), outer),
          op, "cannot combine ", a, " and ", b,
          ": they need one shape, unless one is a scalar, a row or a column of the other");
  return outer;
}

Tensor operator+(const Tensor& a, const Tensor& b) {
  const TraceScope trace("Add");
  const auto [left, right, y] = Align("Add", a, b);
  ApplyFormula(internal::AddFormula{.factor = 1}, left, right, y);
  Record("Add", y, {left, right}, [](const Tensor& dy, Gradient& da, Gradient& db) {
    da.Add(dy);
    db.Add(dy);
  });
  return y;
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  const TraceScope trace("Subtract");
  const auto [left, right, y] = Align("Subtract", a, b);
  ApplyFormula(internal::AddFormula{.factor = -1}, left, right, y);
  Record("Subtract", y, {left, right}, [](const Tensor& dy, Gradient& da, Gradient& db) {
    da.Add(dy);
    if (db) ApplyFormula(internal::ScaleFormula{.factor = -1}, dy, db.Overwrite());
  });
  return y;
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  const TraceScope trace("Multiply");
  const auto [left, right, y] = Align("Multiply", a, b);
  return ApplyAndRecord("Multiply", internal::MultiplyFormula(), y, left, right);
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  const TraceScope trace("Divide");
  const auto [left, right, y] = Align("Divide", a, b);
  return ApplyAndRecord("Divide", internal::DivideFormula(), y, left, right);
}

Tensor operator/(double a, const Tensor& b) {
  internal::RequireFloats("Divide", "b", b);
  return Tensor::Full(b.shape(), a, b.dtype(), b.device()) / b;
}

Tensor Scale(const Tensor& x, double factor, double shift) {
  const TraceScope trace("Scale");
  internal::RequireFloats("Scale", "x", x);
  Tensor y = x.EmptyLike();
  ApplyFormula(internal::ScaleFormula{.factor = factor, .shift = shift}, x, y);
  Record("Scale", y, {x}, [factor](const Tensor& dy, Gradient& dx) {
    ApplyFormula(internal::ScaleFormula{.factor = factor}, dy, dx.Overwrite());
  });
  return y;
}

}  // namespace reel
