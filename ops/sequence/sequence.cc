#include "reel/ops/sequence/sequence.h"

#include "reel/autograd/tape.h"
#include "reel/core/profile.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/dispatch_indices.h"
#include "reel/ops/reduce/reduce.h"
#include "reel/ops/sequence/sequence_kernels.h"

namespace reel {
namespace {

void RequireScanCache(std::string_view op, const ScanCache& cache, const internal::Scan& scan) {
  const Tensor& x = scan.inputs;
  internal::RequireExactly(op, "the cache", cache.states, SumType(x.dtype()),
                           {cache.states.rows(), x.cols()}, x.device());
  internal::RequireIndices(op, "slots", cache.slots, scan.segments.sequences(), x.device());
  internal::RequireIndices(op, "starts", cache.starts, scan.segments.sequences(), x.device());
  internal::RequireSlots(op, cache.slots, cache.states, 0, !cache.provisional);
  Require(Tape::Recording({scan.gates, x, cache.states}) == nullptr, op,
          "with a cache it has no backward pass");
}

Tensor CountPositions(std::string_view op, const Segments& segments, const Indices& starts,
                      DType dtype) {
  const TraceScope trace(op);
  if (starts.defined())
    internal::RequireIndices(op, "starts", starts, segments.sequences(), segments.device());
  Tensor positions = segments.owners().EmptyLike({segments.rows()}, dtype);
  internal::DispatchIndices(
      positions, positions.size(),
      internal::PositionCounter{SegmentsView(segments), starts.tensor().data<int64_t>(), dtype,
                                positions.raw()});
  return positions;
}

}  // namespace

Jagged GatedScan(const Jagged& gates, const Jagged& inputs, const ScanCache& cache) {
  constexpr std::string_view kOp = "GatedScan";
  const TraceScope trace(kOp);
  const Tensor& x = inputs.values();
  internal::RequireMatrix(kOp, "inputs", x);
  internal::RequireOperand(kOp, "gates", gates.values(), x.shape(), x);
  const internal::Scan scan = {.segments = internal::CommonSegments(kOp, gates, inputs),
                               .gates = gates.values(),
                               .inputs = x,
                               .states = x.EmptyLike()};
  if (cache.states.defined() || cache.slots.defined()) {
    RequireScanCache(kOp, cache, scan);
    if (!cache.provisional) cache.states.MarkChanged();
  }
  internal::Dispatch(x, [&](auto& context) { RunScan(context, scan, cache); });
  Record(kOp, scan.states, {scan.gates, x},
         [gates, states = scan.states](const Tensor& dy, Gradient& dgates, Gradient& dinputs) {
           internal::Dispatch(dy, [&](auto& context) {
             RunScanBackward(context, internal::Scan{gates.segments(), gates.values(), dy, states},
                             {dgates.Overwrite(), dinputs.Overwrite()});
           });
         });
  return inputs.With(scan.states);
}

Jagged RowPositions(const Jagged& x, const Indices& starts) {
  return x.With(CountPositions("RowPositions", x.segments(), starts, SumType(x.values().dtype()))
                    .Reshape({x.segments().rows(), 1}));
}

Tensor RowPositionIds(const Segments& segments, const Indices& starts) {
  return CountPositions("RowPositionIds", segments, starts, DType::kI32);
}

Tensor MeanOfLiveRows(const Jagged& x) {
  const TraceScope trace("MeanOfLiveRows");
  internal::RequireMatrix("MeanOfLiveRows", "x", x.values());
  const Tensor live = RowPositions(x).values() >= 0;
  const Tensor count = Sum(live);
  return Sum(Where(live, x.values(), 0), 0) / Where(count, count, 1);
}

}  // namespace reel
