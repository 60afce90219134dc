#include "reel/ops/norm/norm.h"

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/mma/panel.h"
#include "reel/ops/internal/row_steps.h"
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

// Anything that the separate ops would refuse is left for them to report.
bool FusesAffine(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  const auto fits = [&](const Tensor& parameter) {
    return parameter.shape() == Shape{x.cols()} && parameter.dtype() == DType::kF32 &&
           parameter.device() == x.device() && internal::Panel::HasChunks(parameter);
  };
  return x.rank() == 2 && x.size() > 0 && x.cols() <= internal::RowSteps::kMostNormCols &&
         internal::Panel::Fits(x) && fits(weight) && fits(bias) && epsilon > 0;
}

Tensor FusedAffine(const internal::AffineNorm& norm) {
  constexpr std::string_view kName = "LayerNorm+ScaleAndShift";
  const TraceScope trace(kName);
  Tensor y = norm.x.EmptyLike();
  internal::DispatchOnCuda(y, [&](auto& context) { NormalizeAffine(context, norm, y); });
  Record(kName, y, {norm.x, norm.weight, norm.bias},
         [norm](const Tensor& dy, Gradient& dx, Gradient& dweight, Gradient& dbias) {
           internal::DispatchOnCuda(dy, [&](auto& context) {
             NormalizeAffineBackward(context, norm, internal::AsPanelTensor(dy), dx.Rewrite(),
                                     dweight.Overwrite(), dbias.Overwrite());
           });
         });
  return y;
}

}  // namespace

Tensor LayerNorm(const Tensor& x, double epsilon) {
  internal::RequireMatrix("LayerNorm", "x", x);
  Require(epsilon > 0, "LayerNorm", "epsilon must be positive, got ", epsilon);
  return NormalizeRows("LayerNorm", x, internal::NormRule::OfLayer(x.cols(), epsilon),
                       internal::ActivationType(x));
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
  if (FusesAffine(x, weight_, bias_, epsilon_))
    return FusedAffine({internal::NormRule::OfLayer(x.cols(), epsilon_), x, weight_, bias_});
  return ScaleAndShift(LayerNorm(x, epsilon_), weight_, bias_);
}

void AffineLayerNorm::Declare(Members& members) {
  members.Add("weight", weight_);
  members.Add("bias", bias_);
}

}  // namespace reel
