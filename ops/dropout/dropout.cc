#include "reel/ops/dropout/dropout.h"

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/dropout/dropout_kernels.h"
#include "reel/ops/internal/checks.h"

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

}  // namespace reel
