#include "reel/ops/elementwise/elementwise.h"

#include "reel/ops/elementwise/apply_kernels.h"
#include "reel/ops/internal/sum_rows.h"

namespace reel {
namespace {

using internal::ApplyFormula;
using internal::Curve;
using internal::RequireMatrix;
using internal::RequireOperand;

template <typename F>
Tensor ApplyUnary(std::string_view op, const F& formula, const Tensor& x) {
  const TraceScope trace(op);
  internal::RequireFloats(op, "x", x);
  return ApplyAndRecord(op, formula, x.EmptyLike(), x);
}

Tensor ApplyCurve(std::string_view op, Curve curve, const Tensor& x) {
  return ApplyUnary(op, internal::CurveFormula{.curve = curve}, x);
}

}  // namespace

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
  ApplyFormula(internal::MultiplyAddFormula(), x, weight, bias, y);
  Record(kOp, y, {x, weight, bias},
         [x, weight](const Tensor& dy, Gradient& dx, Gradient& dweight, Gradient& dbias) {
           if (dx) ApplyFormula(internal::MultiplyFormula(), dy, weight, dx.Overwrite());
           if (dweight || dbias)
             internal::SumRows({{dy, dweight.Overwrite(), x}, {dy, dbias.Overwrite()}});
         });
  return y;
}

Tensor Silu(const Tensor& x) { return ApplyUnary("Silu", internal::SiluFormula(), x); }
Tensor Relu(const Tensor& x) { return ApplyCurve("Relu", Curve::kRelu, x); }
Tensor Sigmoid(const Tensor& x) { return ApplyCurve("Sigmoid", Curve::kSigmoid, x); }
Tensor Tanh(const Tensor& x) { return ApplyCurve("Tanh", Curve::kTanh, x); }
Tensor Gelu(const Tensor& x) { return ApplyCurve("Gelu", Curve::kGelu, x); }
Tensor Softplus(const Tensor& x) { return ApplyCurve("Softplus", Curve::kSoftplus, x); }
Tensor Abs(const Tensor& x) { return ApplyCurve("Abs", Curve::kAbs, x); }
Tensor Sin(const Tensor& x) { return ApplyCurve("Sin", Curve::kSin, x); }
Tensor Cos(const Tensor& x) { return ApplyCurve("Cos", Curve::kCos, x); }
Tensor Exp(const Tensor& x) { return ApplyCurve("Exp", Curve::kExp, x); }
Tensor Ln(const Tensor& x) { return ApplyCurve("Ln", Curve::kLn, x); }
Tensor Sqrt(const Tensor& x) { return ApplyCurve("Sqrt", Curve::kSqrt, x); }

Tensor SwiGlu(const Tensor& x) {
  const TraceScope trace("SwiGlu");
  RequireMatrix("SwiGlu", "x", x);
  Require(x.cols() % 2 == 0, "SwiGlu", "x needs an even number of columns, got ", x);
  const Tensor gate = x.Columns(0, x.cols() / 2);
  const Tensor value = x.Columns(x.cols() / 2, x.cols());
  return ApplyAndRecord("SwiGlu", internal::SwiGluFormula(), gate.EmptyLike(), gate, value);
}

}  // namespace reel
