#include "reel/core/internal/launch.cuh"
#include "reel/ops/attention/long_plan.h"

namespace reel::internal {
namespace {

// Sequences are sorted among so many neighbours, which keeps the work linear in the rows.
constexpr int kSortedTogether = 1024;

// A block plans one strip, with a thread for each row. A strip belongs to the sequence of its edge,
// the row that is nearest to the others that it meets.
struct StripPlanner {
  __device__ void operator()() const {
    const int first = static_cast<int>(blockIdx.x * blockDim.x);
    const int row = first + static_cast<int>(threadIdx.x);
    const int edge = first + EdgeInStrip();
    const auto [own, leading] = sight.segments().SequencesOf(rows, {row, edge});
    plan.reaches[row] = sight.Of(role, row, own);
    if (row == 0) *plan.taken = 0;

    if (leading.size() == 0) {
      if (threadIdx.x == 0)
        plan.order[blockIdx.x] = {.first = first, .span = static_cast<int>(blockDim.x)};
      return;
    }
    const int place = Place(edge, leading);
    if (threadIdx.x == 0)
      plan.order[place] = StripFrom(first, leading, sight.FirstTarget(edge, leading));
  }

  __device__ Strip StripFrom(int first, RowRange leading, int64_t first_target) const {
    const int size = static_cast<int>(blockDim.x);
    if (role == kKey)
      return {.first = first,
              .span = first < first_target ? static_cast<int>(leading.end - first) : size};
    return {.first = first,
            .span = static_cast<int>(first + size - leading.begin),
            .unmet = static_cast<int>(std::max<int64_t>(first - first_target, 0))};
  }

  __device__ int EdgeInStrip() const {
    return role == kQuery ? 0 : static_cast<int>(blockDim.x) - 1;
  }

  __device__ int EdgesBefore(int64_t row) const {
    return static_cast<int>(static_cast<unsigned>(row + blockDim.x - 1 - EdgeInStrip()) /
                            blockDim.x);
  }
  __device__ int EdgesIn(RowRange range) const {
    return EdgesBefore(range.end) - EdgesBefore(range.begin);
  }

  // How many strips are taken before the one with this edge.
  __device__ int Place(int edge, RowRange sequence) const {
    const SegmentsView& segments = sight.segments();
    const int owner = segments.Owner(edge);
    const int from = owner / kSortedTogether * kSortedTogether;
    const int to =
        static_cast<int>(std::min<int64_t>(from + kSortedTogether, segments.sequences()));
    int ahead = 0;
    for (int other = from + static_cast<int>(threadIdx.x); other < to; other += blockDim.x) {
      const RowRange rival = segments.Sequence(other);
      if (rival.size() > sequence.size() || (rival.size() == sequence.size() && other < owner))
        ahead += EdgesIn(rival);
    }
    __shared__ int total;
    if (threadIdx.x == 0) {
      total = EdgesBefore(segments.Begin(from)) + EdgesIn(role == kQuery
                                                              ? RowRange{edge + 1, sequence.end}
                                                              : RowRange{sequence.begin, edge});
    }
    __syncthreads();
    if (ahead > 0) atomicAdd(&total, ahead);
    __syncthreads();
    return total;
  }

  Sight sight;
  Role role;
  int rows;
  LongPlan::View plan;
};

}  // namespace

LongPlan::LongPlan(CudaContext& context, const Attention& attention, Role role, int strip_rows) {
  const int64_t strips = CeilDiv(attention.q.rows(), strip_rows);
  const size_t bytes = strips * (strip_rows * sizeof(Reach<int>) + sizeof(Strip)) + sizeof(int);
  memory_ = attention.q.EmptyLike({static_cast<int64_t>(bytes)}, DType::kU8);
  auto* reaches = static_cast<Reach<int>*>(memory_.raw());
  auto* order = reinterpret_cast<Strip*>(reaches + strips * strip_rows);
  view_ = {.strips = static_cast<int>(strips),
           .order = order,
           .reaches = reaches,
           .taken = reinterpret_cast<int*>(order + strips)};
  ForEachBlock(context, {.x = strips, .threads = dim3(strip_rows)},
               StripPlanner{attention.sight(), role, static_cast<int>(attention.q.rows()), view_});
}

}  // namespace reel::internal
