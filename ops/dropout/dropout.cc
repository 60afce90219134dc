#include "reel/ops/dropout/dropout.h"

#include <limits>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/dropout/dropout_kernels.h"
#include "reel/ops/elementwise/arithmetic.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/dispatch_indices.h"

namespace reel {

Tensor ApplyDropout(const Tensor& x, double rate) {
  const TraceScope trace("Dropout");
  internal::RequireFloats("Dropout", "x", x);
  Require(rate >= 0 && rate < 1, "Dropout", "the rate must be in [0, 1), got ", rate);
  const std::optional<Noise> noise = Context::For(x.device()).DrawNoise();
  if (!noise || rate == 0) return x;

  const auto drop = [noise = *noise, rate](const Tensor& from, const Tensor& to) {
    const internal::DropoutMask mask(noise, rate);
    internal::Dispatch(from, [&](auto& context) { Drop(context, mask, 1 / (1 - rate), from, to); });
  };
  Tensor y = x.EmptyLike();
  drop(x, y);
  Record("Dropout", y, {x}, [drop](const Tensor& dy, Gradient& dx) { drop(dy, dx.Overwrite()); });
  return y;
}

Tensor DropRows(const Tensor& x, const Tensor& chances) {
  constexpr std::string_view kOp = "DropRows";
  const TraceScope trace(kOp);
  internal::RequireMatrix(kOp, "x", x);
  internal::RequireFloats(kOp, "chances", chances);
  internal::RequireConstant(kOp, "chances", chances);
  const Tensor floats = chances.To(DType::kF32);
  internal::RequireExactly(kOp, "chances", floats, DType::kF32, {x.rows(), 1}, x.device());
  const std::optional<Noise> noise = Context::For(x.device()).DrawNoise();
  if (!noise) return x * chances.To(x.dtype());

  const auto drop = [noise = *noise, floats](const Tensor& from, const Tensor& to) {
    const internal::KeptRows mask = {{noise, 0}, floats.data<float>()};
    internal::Dispatch(from, [&](auto& context) { DropWholeRows(context, mask, from, to); });
  };
  Tensor y = x.EmptyLike();
  drop(x, y);
  Record(kOp, y, {x}, [drop](const Tensor& dy, Gradient& dx) { drop(dy, dx.Overwrite()); });
  return y;
}

Tensor DrawIds(const Shape& shape, int64_t count, const Tensor& except) {
  const TraceScope trace("DrawIds");
  const std::optional<Noise> noise = Context::Current().DrawNoise();
  if (!noise) Fail("DrawIds", "it needs a NoiseScope");
  Require(count > (except.defined() ? 1 : 0) && count <= std::numeric_limits<int32_t>::max(),
          "DrawIds", "cannot choose among ", count, " values");
  Tensor ids = Tensor::Empty(shape, DType::kI32);
  if (except.defined())
    internal::RequireIds("DrawIds", "except", except, {ids.rows()}, ids.device(), count);
  internal::DispatchIndices(ids, ids.size(),
                            internal::IdDrawer{{*noise, 0},
                                               static_cast<uint64_t>(count),
                                               ids.cols(),
                                               except.data<int32_t>(),
                                               ids.data<int32_t>()});
  return ids;
}

}  // namespace reel
