#include "reel/ops/attention/attention.h"

#include <cmath>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/internal/checks.h"

namespace reel {

Jagged CausalAttention(const Jagged& q, const Jagged& k, const Jagged& v,
                       const AttentionOptions& options) {
  constexpr std::string_view kOp = "CausalAttention";
  const TraceScope trace(kOp);
  const Tensor& queries = q.values();
  internal::RequireMatrix(kOp, "q", queries);
  internal::RequireOperand(kOp, "k", k.values(), queries.shape(), queries);
  internal::RequireOperand(kOp, "v", v.values(), queries.shape(), queries);
  Require(k.values().dtype() == queries.dtype() && v.values().dtype() == queries.dtype(), kOp,
          "q, k and v must share a dtype, got ", queries, ", ", k.values(), " and ", v.values());
  Require(options.heads > 0 && queries.cols() % options.heads == 0, kOp, queries,
          " does not divide into ", options.heads, " heads");
  Require(options.max_len > 0, kOp, "max_len must be positive, got ", options.max_len);
  const int64_t head_dim = queries.cols() / options.heads;
  Require(head_dim <= kMaxHeadDim, kOp, "heads of ", head_dim, " values exceed the limit of ",
          kMaxHeadDim);

  const internal::Attention attention = {
      .kind = options.kind,
      .heads = options.heads,
      .head_dim = head_dim,
      .scale = options.kind == AttentionKind::kSoftmax
                   ? 1 / std::sqrt(static_cast<double>(head_dim))
                   : 1 / static_cast<double>(options.max_len),
      .segments = q.segments(),
      .q = queries,
      .k = k.values(),
      .v = v.values(),
      .out = queries.EmptyLike(),
      .log_sums = queries.EmptyLike({queries.rows(), options.heads}, SumType(queries.dtype()))};
  internal::Dispatch(queries, [&](auto& context) { Attend(context, attention); });

  Record(kOp, attention.out, {attention.q, attention.k, attention.v},
         [attention](const Tensor& dout, Gradient& dq, Gradient& dk, Gradient& dv) {
           const internal::AttentionGradients gradients = {dout, dq.Overwrite(), dk.Overwrite(),
                                                           dv.Overwrite()};
           internal::Dispatch(
               dout, [&](auto& context) { AttendBackward(context, attention, gradients); });
         });
  return q.With(attention.out);
}

}  // namespace reel
