#include "reel/ops/norm/norm.h"

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/norm/norm_kernels.h"

namespace reel {
namespace {

Tensor NormalizeRows(std::string_view op, const Tensor& x, internal::NormRule rule, DType dtype) {
  const TraceScope trace(op);
  Tensor y = x.EmptyLike(x.shape(), dtype);
  internal::Dispatch(x, [&](auto& context) { Normalize(context, rule, x, {}, {.after = y}); });
  Record(op, y, {x}, [x, rule](const Tensor& dy, Gradient& dx) {
    internal::Dispatch(x, [&](auto& context) { Normalize(context, rule, x, dy, dx.Rewrite()); });
  });
  return y;
}

}  // namespace

Tensor LayerNorm(const Tensor& x, double epsilon) {
  internal::RequireMatrix("LayerNorm", "x", x);
  Require(epsilon > 0, "LayerNorm", "epsilon must be positive, got ", epsilon);
  const double weight = 1 / static_cast<double>(x.cols());
  return NormalizeRows("LayerNorm", x, {weight, weight, epsilon}, internal::ActivationType(x));
}

Tensor CosineNormalize(const Tensor& x) {
  internal::RequireMatrix("CosineNormalize", "x", x);
  return NormalizeRows("CosineNormalize", x,
                       {.mean_weight = 0, .square_weight = 1, .epsilon = 1e-24}, x.dtype());
}

AffineLayerNorm::AffineLayerNorm(const AffineLayerNormOptions& options)
    : epsilon_(options.epsilon),
      weight_(Tensor::Full({options.dim}, 1, DType::kF32)),
      bias_(Tensor::Zeros({options.dim}, DType::kF32)) {}

Tensor AffineLayerNorm::operator()(const Tensor& x) const {
  return ScaleAndShift(LayerNorm(x, epsilon_), weight_, bias_);
}

void AffineLayerNorm::Declare(Members& members) {
  members.Add("weight", weight_);
  members.Add("bias", bias_);
}

}  // namespace reel
