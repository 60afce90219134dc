#include "reel/ops/elementwise/losses.h"

#include "reel/ops/elementwise/apply_kernels.h"
#include "reel/ops/reduce/reduce.h"

namespace reel {
namespace {

template <typename F>
Tensor Compare(std::string_view op, const Tensor& x, const Tensor& targets, Reduction reduction) {
  const TraceScope trace(op);
  internal::RequireFloats(op, "the first argument", x);
  internal::RequireOperand(op, "targets", targets, x.shape(), x);
  Tensor losses = ApplyAndRecord(op, F(), x.EmptyLike(x.shape(), SumType(x.dtype())), x, targets);
  if (reduction == Reduction::kNone) return losses;
  return reduction == Reduction::kSum ? Sum(losses) : Mean(losses);
}

}  // namespace

Tensor SquaredError(const Tensor& predictions, const Tensor& targets, Reduction reduction) {
  return Compare<internal::SquaredErrorFormula>("SquaredError", predictions, targets, reduction);
}

Tensor BinaryCrossEntropy(const Tensor& logits, const Tensor& targets, Reduction reduction) {
  return Compare<internal::LogLossFormula>("BinaryCrossEntropy", logits, targets, reduction);
}

}  // namespace reel
