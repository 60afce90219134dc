#include "reel/ops/linear/linear.h"

#include <algorithm>
#include <cmath>

#include "reel/autograd/tape.h"
#include "reel/core/profile.h"
#include "reel/core/random.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/internal/mma/panel.h"
#include "reel/ops/internal/weight_gradients.h"

namespace reel {

using internal::Gemm;
using internal::Plain;
using internal::Transposed;
using internal::WeightGradients;

Tensor ApplyLinear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  constexpr std::string_view kOp = "Linear";
  const TraceScope trace(kOp);
  internal::RequireMatrix(kOp, "x", x);
  internal::RequireOperand(kOp, "weight", weight, {weight.rows(), x.cols()}, x);
  Require(weight.dtype() == x.dtype() || weight.dtype() == DType::kF32, kOp, "weight ", weight,
          " is narrower than ", x);
  if (bias.defined()) internal::RequireOperand(kOp, "bias", bias, {weight.rows()}, x);

  const Tensor rounded = internal::Rounded(weight, x.dtype());
  Tensor y = x.EmptyLike({x.rows(), weight.rows()}, x.dtype());
  Gemm({.a = Plain(x),
        .b = Transposed(rounded),
        .out = y,
        .bias = internal::Rounded(bias, x.dtype())});

  const Tape* tape = Tape::Recording({x, weight, bias});
  std::shared_ptr<WeightGradients> later;
  if (tape != nullptr && x.rows() > 0 && internal::Panel::Fits(x) &&
      WeightGradients::Suits(weight, bias))
    later = WeightGradients::Of(*tape);
  Record(kOp, y, {x, weight, bias},
         [x, rounded, later](const Tensor& dy, Gradient& dx, Gradient& dweight, Gradient& dbias) {
           if (dx) {
             const auto [out, add] = dx.OverwriteOrAdd();
             Gemm({Plain(dy), Plain(rounded), out, add});
           }
           later ? later->Add(dy, x, dweight, dbias)
                 : WeightGradients::WriteAtOnce(dy, x, dweight, dbias);
         });
  return y;
}

Tensor MatMul(const Tensor& a, const Tensor& b) {
  constexpr std::string_view kOp = "MatMul";
  const TraceScope trace(kOp);
  internal::RequireFloats(kOp, "a", a);
  internal::RequireOperand(kOp, "b", b, b.shape(), a);
  const bool batched = a.rank() == 3 && b.rank() == 3 && a.rows() == b.rows();
  Require((batched || (a.rank() == 2 && b.rank() == 2)) && Plain(a).cols() == Plain(b).rows(), kOp,
          "cannot multiply ", a, " and ", b);
  Require(a.dtype() == b.dtype() || SizeOf(a.dtype()) != SizeOf(b.dtype()), kOp, "cannot combine ",
          a, " and ", b);
  const DType dtype = std::ranges::min(a.dtype(), b.dtype(), {}, SizeOf);
  const Tensor left = internal::Rounded(a, dtype);
  const Tensor right = internal::Rounded(b, dtype);
  Tensor y = a.EmptyLike(internal::ShapeOfProduct(Plain(a), Plain(b)), dtype);
  Gemm({Plain(left), Plain(right), y});
  Record(kOp, y, {a, b}, [left, right](const Tensor& dy, Gradient& da, Gradient& db) {
    if (da) Gemm({Plain(dy), Transposed(right), da.Overwrite()});
    if (db) Gemm({Transposed(left), Plain(dy), db.Overwrite()});
  });
  return y;
}

Linear::Linear(const LinearOptions& options) {
  Require(options.in > 0 && options.out > 0, "Linear",
          "sizes must be positive, got in = ", options.in, " and out = ", options.out);
  const Shape shape = {options.out, options.in};
  const double bound = 1 / std::sqrt(static_cast<double>(options.in));
  weight_ = options.weight_deviation ? RandomNormal(shape, *options.weight_deviation)
                                     : RandomUniform(shape, bound);
  if (options.bias) bias_ = RandomUniform({options.out}, options.bias_bound.value_or(bound));
}

void Linear::Declare(Members& members) {
  members.Add("weight", weight_);
  members.Add("bias", bias_);
}

}  // namespace reel
