#include "reel/ops/elementwise/where.h"

#include "reel/ops/elementwise/apply_kernels.h"
#include "reel/ops/layout/layout.h"

namespace reel {

Tensor Greater(const Tensor& a, const Tensor& b, bool or_equal) {
  const TraceScope trace("Greater");
  const auto [left, right, mask] = internal::Align("Greater", a.Detach(), b.Detach());
  ApplyFormula(internal::GreaterFormula{.or_equal = or_equal}, left, right, mask);
  return mask;
}

Tensor Where(const Tensor& mask, const Tensor& a, const Tensor& b) {
  constexpr std::string_view kOp = "Where";
  const TraceScope trace(kOp);
  internal::RequireFloats(kOp, "a", a);
  internal::RequireOperand(kOp, "mask", mask, mask.shape(), a);
  // The largest goes first, since the other two may be a column and a vector.
  const Tensor& other = mask.size() > b.size() ? mask : b;
  const Tensor wide = Broadcast(a, internal::CommonShape(kOp, a, other));
  const auto [left, right, y] =
      internal::Align(kOp, Broadcast(wide, internal::CommonShape(kOp, wide, mask)), b);
  const Tensor chosen = Broadcast(mask.Detach(), y.shape());
  ApplyFormula(internal::WhereFormula(), chosen, left, right, y);
  Record(kOp, y, {left, right}, [chosen](const Tensor& dy, Gradient& da, Gradient& db) {
    const Tensor zeros = Tensor::Zeros(dy.shape(), dy.dtype(), dy.device());
    if (da) ApplyFormula(internal::WhereFormula(), chosen, dy, zeros, da.Overwrite());
    if (db) ApplyFormula(internal::WhereFormula(), chosen, zeros, dy, db.Overwrite());
  });
  return y;
}

}  // namespace reel
