#include "reel/ops/elementwise/elementwise.h"

#include <array>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/elementwise/elementwise_kernels.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/sum_rows.h"

namespace reel {
namespace {

using internal::RequireFloats;
using internal::RequireMatrix;
using internal::RequireOperand;

// Runs `formula` on its inputs and then its outputs.
template <typename F, typename... Operands>
void Apply(const F& formula, const Operands&... operands) {
  static_assert(sizeof...(Operands) == F::kInputs + F::kOutputs);
  const std::array tensors = {operands...};
  internal::Dispatch(tensors[0], [&](auto& context) { Map(context, formula, tensors); });
}

Tensor OutputFor(std::string_view op, const Tensor& a, const Tensor& b) {
  RequireFloats(op, "a", a);
  RequireOperand(op, "b", b, a.shape(), a);
  return SizeOf(a.dtype()) >= SizeOf(b.dtype()) ? a.EmptyLike() : b.EmptyLike();
}

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& b) {
  const TraceScope trace("Add");
  Tensor y = OutputFor("Add", a, b);
  Apply(internal::AddFormula(), a, b, y);
  Record("Add", y, {a, b}, [](const Tensor& dy, Gradient& da, Gradient& db) {
    da.Add(dy);
    db.Add(dy);
  });
  return y;
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  const TraceScope trace("Multiply");
  Tensor y = OutputFor("Multiply", a, b);
  Apply(internal::MultiplyFormula(), a, b, y);
  Record("Multiply", y, {a, b}, [a, b](const Tensor& dy, Gradient& da, Gradient& db) {
    Apply(internal::MultiplyBackwardFormula(), a, b, dy, da.Overwrite(), db.Overwrite());
  });
  return y;
}

Tensor Scale(const Tensor& x, double factor) {
  const TraceScope trace("Scale");
  RequireFloats("Scale", "x", x);
  const internal::ScaleFormula formula = {.factor = factor};
  Tensor y = x.EmptyLike();
  Apply(formula, x, y);
  Record("Scale", y, {x},
         [formula](const Tensor& dy, Gradient& dx) { Apply(formula, dy, dx.Overwrite()); });
  return y;
}

Tensor Cast(const Tensor& x, DType dtype) {
  const TraceScope trace("Cast");
  Require(IsFloat(x.dtype()) && IsFloat(dtype), "Cast", "cannot convert ", x, " to ", dtype);
  Tensor y = x.EmptyLike(x.shape(), dtype);
  y.CopyFrom(x);
  Record("Cast", y, {x}, [](const Tensor& dy, Gradient& dx) { dx.Add(dy); });
  return y;
}

Tensor ScaleAndShift(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  constexpr std::string_view kOp = "ScaleAndShift";
  const TraceScope trace(kOp);
  RequireMatrix(kOp, "x", x);
  RequireOperand(kOp, "weight", weight, {x.cols()}, x);
  RequireOperand(kOp, "bias", bias, {x.cols()}, x);
  Tensor y = x.EmptyLike();
  Apply(internal::MultiplyAddFormula(), x, weight, bias, y);
  Record(kOp, y, {x, weight, bias},
         [x, weight](const Tensor& dy, Gradient& dx, Gradient& dweight, Gradient& dbias) {
           if (dx) Apply(internal::MultiplyFormula(), dy, weight, dx.Overwrite());
           if (dweight || dbias)
             internal::SumRows({{dy, dweight.Overwrite(), x}, {dy, dbias.Overwrite()}});
         });
  return y;
}

Tensor Silu(const Tensor& x) {
  const TraceScope trace("Silu");
  RequireFloats("Silu", "x", x);
  Tensor y = x.EmptyLike();
  Apply(internal::SiluFormula(), x, y);
  Record("Silu", y, {x}, [x](const Tensor& dy, Gradient& dx) {
    Apply(internal::SiluBackwardFormula(), x, dy, dx.Overwrite());
  });
  return y;
}

Tensor SwiGlu(const Tensor& x) {
  const TraceScope trace("SwiGlu");
  RequireMatrix("SwiGlu", "x", x);
  Require(x.cols() % 2 == 0, "SwiGlu", "x needs an even number of columns, got ", x);
  const Tensor gate = x.Columns(0, x.cols() / 2);
  const Tensor value = x.Columns(x.cols() / 2, x.cols());
  Tensor y = gate.EmptyLike();
  Apply(internal::SwiGluFormula(), gate, value, y);
  Record("SwiGlu", y, {gate, value},
         [gate, value](const Tensor& dy, Gradient& dgate, Gradient& dvalue) {
           Apply(internal::SwiGluBackwardFormula(), gate, value, dy, dgate.Overwrite(),
                 dvalue.Overwrite());
         });
  return y;
}

}  // namespace reel
