#include "reel/ops/top_targets/top_targets.h"

#include <algorithm>

#include "reel/core/internal/dispatch.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/top_targets/top_targets_kernels.h"

namespace reel {

SparseTargets SparseTopTargets(const Segments& rows, const Jagged& tokens,
                               const TopTargetOptions& options) {
  constexpr std::string_view kOp = "SparseTopTargets";
  Require(options.vocab > 0 && options.window > 0, kOp, "vocab and window must be positive, got ",
          options.vocab, " and ", options.window);
  Require(rows.defined(), kOp, "rows is undefined");
  const Tensor& values = tokens.values();
  internal::RequireExactly(kOp, "tokens", values, DType::kI32, {values.size()}, rows.device());
  Require(tokens.segments().sequences() == rows.sequences(), kOp, "tokens has ",
          tokens.segments().sequences(), " sequences, but rows has ", rows.sequences());

  const Shape shape = {rows.rows(), std::min<int64_t>(options.window, internal::kMostTopTargets)};
  SparseTargets targets = {values.EmptyLike(shape, DType::kI32),
                           values.EmptyLike(shape, DType::kF32)};
  const internal::TopTargetWriter writer = {.options = options,
                                            .rows = internal::SegmentsView(rows),
                                            .token_rows = internal::SegmentsView(tokens.segments()),
                                            .tokens = values.data<int32_t>(),
                                            .ids = internal::Matrix<int32_t>(targets.ids),
                                            .weights = internal::Matrix<float>(targets.weights)};
  internal::Dispatch(values, [&](auto& context) { WriteTopTargets(context, writer); });
  return targets;
}

}  // namespace reel
