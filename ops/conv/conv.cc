#include "reel/ops/conv/conv.h"

#include <algorithm>
#include <cmath>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/ops/conv/conv_kernels.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/internal/checks.h"

namespace reel {
namespace {

constexpr std::string_view kOp = "DynamicConv";

void RequireWidth(int64_t width) {
  Require(width >= 1 && width <= kMaxConvWidth, kOp, "the width must be from 1 to ", kMaxConvWidth,
          ", got ", width);
}

DynamicConvOptions Checked(const DynamicConvOptions& options) {
  Require(options.dim > 0, kOp, "dim must be positive, got ", options.dim);
  RequireWidth(options.width);
  return options;
}

int64_t Bottleneck(int64_t dim) { return std::max<int64_t>(dim / 4, 1); }

}  // namespace

Jagged DynamicConvolve(const Jagged& x, const Tensor& kernels) {
  const Tensor& values = x.values();
  internal::RequireMatrix(kOp, "x", values);
  Require(kernels.defined() && kernels.rank() == 3 && kernels.dtype() == values.dtype(), kOp,
          "kernels must be [rows, dim, width] in the dtype of ", values, ", got ", kernels);
  const int64_t width = kernels.shape()[2];
  RequireWidth(width);
  internal::RequireOperand(kOp, "kernels", kernels, {values.rows(), values.cols(), width}, values);

  const Tensor out = values.EmptyLike();
  internal::Dispatch(out, [&](auto& context) { Convolve(context, x, kernels, out); });
  Record(kOp, out, {values, kernels},
         [x, kernels](const Tensor& dy, Gradient& dx, Gradient& dkernels) {
           const internal::ConvGradients gradients = {dy, dx.Overwrite(), dkernels.Overwrite()};
           internal::Dispatch(
               dy, [&](auto& context) { ConvolveBackward(context, x, kernels, gradients); });
         });
  return x.With(out);
}

DynamicConv::DynamicConv(const DynamicConvOptions& options)
    : options_(Checked(options)),
      reduce_({.in = options.dim, .out = Bottleneck(options.dim), .bias = false}),
      expand_({.in = Bottleneck(options.dim),
               .out = options.dim * options.width,
               .weight_deviation = 0,
               .bias_bound = 1 / std::sqrt(static_cast<double>(options.width))}) {}

Jagged DynamicConv::operator()(const Jagged& x, const Jagged& source) const {
  const Tensor kernels = expand_(Silu(reduce_(source.values())));
  const Jagged out =
      DynamicConvolve(x, kernels.Reshape({kernels.rows(), options_.dim, options_.width}));
  return options_.silu ? Silu(out) : out;
}

void DynamicConv::Declare(Members& members) {
  members.Add("reduce", reduce_);
  members.Add("expand", expand_);
}

}  // namespace reel
