#include "reel/ops/conv/conv.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/conv/conv_kernels.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/internal/checks.h"

namespace reel {
namespace {

using internal::Dispatch;

constexpr std::string_view kOp = "DynamicConv";

void RequireWidth(int64_t width) {
  Require(width >= 1 && width <= kMaxConvWidth, kOp, "the width must be from 1 to ", kMaxConvWidth,
          ", got ", width);
}

// `tensor` has this shape, and the dtype and device of `x`.
void RequireLikeX(std::string_view name, const Tensor& tensor, const Shape& shape,
                  const Tensor& x) {
  Require(tensor.defined() && tensor.shape() == shape && tensor.dtype() == x.dtype() &&
              tensor.device() == x.device(),
          kOp, name, " must be ", x.dtype(), shape, " to go with ", x, ", got ", tensor);
}

void RequireKernels(const Tensor& x, const Tensor& kernels) {
  internal::RequireMatrix(kOp, "x", x, internal::OnCpu::kAnyFloat);
  Require(kernels.rank() == 3, kOp, "kernels must be [rows, dim, width], got ", kernels);
  RequireWidth(kernels.shape()[2]);
  RequireLikeX("kernels", kernels, {x.rows(), x.cols(), kernels.shape()[2]}, x);
}

void RequireCache(const ConvCache& cache, int64_t sequences, const Tensor& x,
                  const Tensor& kernels) {
  const int64_t slots = cache.slots.defined() ? cache.values.rows() : sequences;
  RequireLikeX("the cache", cache.values, kernels.shape().WithRows(slots), x);
  if (!cache.slots.defined()) return;
  internal::RequireIndices(kOp, "slots", cache.slots, sequences, x.device());
  std::vector<bool> taken(slots);
  for (const int64_t slot : cache.slots.known()) {
    Require(slot >= -1 && slot < slots, kOp, "there is no slot ", slot, " in ", cache.values);
    if (slot < 0 || cache.provisional) continue;
    Require(!taken[slot], kOp, "two sequences would write slot ", slot);
    taken[slot] = true;
  }
}

DynamicConvOptions Checked(const DynamicConvOptions& options) {
  Require(options.dim > 0, kOp, "dim must be positive, got ", options.dim);
  RequireWidth(options.width);
  return options;
}

int64_t Bottleneck(int64_t dim) { return std::max<int64_t>(dim / 4, 1); }

// `layer(x)`, by way of f32 where x's device has no layers in its dtype.
template <typename Layer>
Tensor InAnyFloat(const Tensor& x, const Layer& layer) {
  if (x.device().is_cuda() || x.dtype() == SumType(x.dtype())) return layer(x);
  return Cast(layer(Cast(x, DType::kF32)), x.dtype());
}

}  // namespace

Jagged DynamicConvolve(const Jagged& x, const Tensor& kernels, const ConvCache& cache) {
  const TraceScope trace(kOp);
  const Tensor& values = x.values();
  RequireKernels(values, kernels);
  internal::Convolution conv = {x, kernels};
  if (cache.values.defined() || cache.slots.defined()) {
    const int64_t sequences = x.segments().sequences();
    RequireCache(cache, sequences, values, kernels);
    conv.past = values.EmptyLike({sequences * kernels.shape()[2], values.cols()}, values.dtype());
    Dispatch(values, [&](auto& context) { AdvanceCache(context, conv, cache); });
  }

  const Tensor out = values.EmptyLike();
  Dispatch(out, [&](auto& context) { Convolve(context, conv, out); });
  Record(kOp, out, {values, kernels}, [conv](const Tensor& dy, Gradient& dx, Gradient& dkernels) {
    const internal::ConvGradients gradients = {dy, dx.Overwrite(), dkernels.Overwrite()};
    Dispatch(dy, [&](auto& context) { ConvolveBackward(context, conv, gradients); });
  });
  return x.With(out);
}

Tensor DynamicConvolveStep(const Tensor& x, const Tensor& kernels, const ConvCache& cache) {
  const TraceScope trace("DynamicConvStep");
  RequireKernels(x, kernels);
  RequireCache(cache, x.rows(), x, kernels);
  Require(Tape::Recording({x, kernels}) == nullptr, kOp,
          "a step has no backward pass; under a tape, convolve sequences of one row");
  Tensor out = x.EmptyLike();
  Dispatch(out, [&](auto& context) { ConvolveStep(context, {x, kernels, cache, out}); });
  return out;
}

DynamicConv::DynamicConv(const DynamicConvOptions& options)
    : options_(Checked(options)),
      reduce_({.in = options.dim, .out = Bottleneck(options.dim), .bias = false}),
      expand_({.in = Bottleneck(options.dim),
               .out = options.dim * options.width,
               .weight_deviation = 0,
               .bias_bound = 1 / std::sqrt(static_cast<double>(options.width))}) {}

Jagged DynamicConv::operator()(const Jagged& x, const Jagged& source,
                               const ConvCache& cache) const {
  const Tensor kernels = KernelsFor(x.values(), source.values());
  return x.With(Activate(DynamicConvolve(x, kernels, cache).values()));
}

Tensor DynamicConv::Step(const Tensor& x, const Tensor& source, const ConvCache& cache) const {
  return Activate(DynamicConvolveStep(x, KernelsFor(x, source), cache));
}

Tensor DynamicConv::KernelsFor(const Tensor& x, const Tensor& source) const {
  internal::RequireMatrix(kOp, "x", x, internal::OnCpu::kAnyFloat);
  Require(x.cols() == options_.dim, kOp, "x must have ", options_.dim, " columns, got ", x);
  RequireLikeX("source", source, x.shape(), x);
  return InAnyFloat(
             source,
             [&](const Tensor& rows) -> Tensor { return expand_(Silu(reduce_(Lazy(rows)))); })
      .Reshape({x.rows(), options_.dim, options_.width});
}

Tensor DynamicConv::Activate(const Tensor& out) const {
  return options_.silu ? InAnyFloat(out, [](const Tensor& rows) { return Silu(rows); }) : out;
}

void DynamicConv::Declare(Members& members) {
  members.Add("reduce", reduce_);
  members.Add("expand", expand_);
}

}  // namespace reel
