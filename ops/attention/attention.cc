#include "reel/ops/attention/attention.h"

#include <cmath>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/attention/cached_kernels.h"
#include "reel/ops/internal/checks.h"

namespace reel {
namespace {

// Checks the arguments, and makes room for the result.
internal::Attention Prepare(std::string_view op, const Jagged& q, const Jagged& k, const Jagged& v,
                            const AttentionOptions& options) {
  const Tensor& queries = q.values();
  internal::RequireMatrix(op, "q", queries);
  internal::RequireOperand(op, "k", k.values(), queries.shape(), queries);
  internal::RequireOperand(op, "v", v.values(), queries.shape(), queries);
  Require(k.values().dtype() == queries.dtype() && v.values().dtype() == queries.dtype(), op,
          "q, k and v must share a dtype, got ", queries, ", ", k.values(), " and ", v.values());
  Require(options.heads > 0 && queries.cols() % options.heads == 0, op, queries,
          " does not divide into ", options.heads, " heads");
  Require(options.max_len > 0, op, "max_len must be positive, got ", options.max_len);
  const int64_t head_dim = queries.cols() / options.heads;
  Require(head_dim <= kMaxHeadDim, op, "heads of ", head_dim, " values exceed the limit of ",
          kMaxHeadDim);

  return {.kind = options.kind,
          .heads = options.heads,
          .head_dim = head_dim,
          .scale = options.kind == AttentionKind::kSoftmax
                       ? 1 / std::sqrt(static_cast<double>(head_dim))
                       : 1 / static_cast<double>(options.max_len),
          .segments = q.segments(),
          .q = queries,
          .k = k.values(),
          .v = v.values(),
          .out = queries.EmptyLike()};
}

void RequireCache(std::string_view op, const AttentionCache& cache, const Jagged& q) {
  const Tensor& values = cache.values;
  const Tensor& x = q.values();
  Require(values.rank() == 3, op, "the cache must be [slots, capacity, 2 * dim], got ", values);
  const int64_t capacity = values.shape()[1];
  internal::RequireExactly(op, "the cache", values, x.dtype(),
                           {values.rows(), capacity, 2 * x.cols()}, x.device());
  internal::RequireIndices(op, "slots", cache.slots, q.segments().sequences(), x.device());
  internal::RequireIndices(op, "starts", cache.starts, q.segments().sequences(), x.device());
  internal::RequireSlots(op, cache.slots, values, 0, !cache.provisional);
  const std::span starts = cache.starts.known();
  const std::span offsets = q.segments().known_offsets();
  for (size_t b = 0; b < starts.size() && !offsets.empty(); ++b) {
    const int64_t rows = offsets[b + 1] - offsets[b];
    Require(starts[b] >= 0 && starts[b] <= capacity - rows, op, rows, " rows after ", starts[b],
            " do not fit a slot of ", capacity);
  }
}

}  // namespace

Jagged CausalAttention(const Jagged& q, const Jagged& k, const Jagged& v,
                       const AttentionOptions& options) {
  constexpr std::string_view kOp = "CausalAttention";
  const TraceScope trace(kOp);
  internal::Attention attention = Prepare(kOp, q, k, v, options);
  const Tensor& queries = q.values();
  attention.log_sums = queries.EmptyLike({queries.rows(), options.heads}, SumType(queries.dtype()));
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

Jagged CachedAttention(const Jagged& q, const Jagged& k, const Jagged& v,
                       const AttentionOptions& options, const AttentionCache& cache) {
  constexpr std::string_view kOp = "CachedAttention";
  const TraceScope trace(kOp);
  const internal::Attention attention = Prepare(kOp, q, k, v, options);
  RequireCache(kOp, cache, q);
  Require(Tape::Recording({attention.q, attention.k, attention.v}) == nullptr, kOp,
          "it has no backward pass; under a tape, use CausalAttention");
  if (!cache.provisional) cache.values.MarkChanged();
  const Shape& shape = cache.values.shape();
  internal::Dispatch(attention.out, [&](auto& context) {
    AttendWithCache(context, attention, {q.segments(), cache},
                    cache.values.Reshape({shape[0] * shape[1], shape[2]}));
  });
  return q.With(attention.out);
}

}  // namespace reel
