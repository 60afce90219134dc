// The backward pass of AddTimestampPositions, which is ScatterRows in the order of the positions.
//
// Where a row's position is just its distance from one end of its sequence, that order follows from
// the lengths, in one launch where a sort takes three. A warp lists the rows of one position, or
// the tail of one sequence: its rows that share the last position. Bound by latency, so memory is
// idle, and Hopper uses the time to bring the start of dy into L2.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/fragment.cuh"
#include "reel/ops/internal/scatter.h"
#include "reel/ops/position/position_kernels.h"

namespace reel::internal {
namespace {

class PositionLister {
 public:
  // Every warp reads all lengths, and a tail has only one warp.
  static bool IsQuickerThanASort(const Segments& segments, int64_t positions) {
    const int64_t sequences = segments.sequences();
    return sequences <= kMostSequences &&
           (positions + sequences) * sequences <= int64_t{kMostSequences} * kMostSequences &&
           segments.rows() <= 4 * positions * sequences;
  }

  PositionLister(const Tensor& dy, const PositionOrder& order, int64_t positions,
                 const SortedRows& sorted)
      : segments_(order.segments),
        sequences_(static_cast<int>(segments_.sequences())),
        count_(dy.rows()),
        last_(static_cast<int>(positions) - 1),
        from_end_(order.from_end),
        rows_(sorted.rows.data<int32_t>()),
        ids_(sorted.ids.data<int32_t>()),
        starts_(sorted.starts.data<int32_t>()),
        dy_(static_cast<const uint4*>(dy.raw())) {
    // What arrives before the sums begin. A small dy is in L2 already.
    constexpr int kPrefetchedBytes = 8 << 20;
    if (ReuseOf(dy) == Reuse::kNone && dy.contiguous() && FloatMatrix(dy).HasAlignedRows())
      prefetched_ = static_cast<int>(kPrefetchedBytes / kVectorBytes / (blocks() * kWarps));
  }

  int64_t blocks() const { return CeilDiv(int64_t{last_} + sequences_ + 1, kWarps); }

  __device__ void operator()() const {
    __shared__ Offsets offsets;
    const auto sequence_of = [](int round) {
      return round * kBlockThreads + static_cast<int>(threadIdx.x);
    };
    ForEachLoaded<3>(
        0, (sequences_ + kWarpSize) / kBlockThreads + 1,
        [&](int round) { return segments_.Begin(std::min(sequence_of(round), sequences_)); },
        [&](int round, int64_t offset) { offsets[sequence_of(round)] = static_cast<int>(offset); });
    __syncthreads();

    const int warp = Uniform(static_cast<int>(blockIdx.x * kWarps + threadIdx.x / kWarpSize));
    Prefetch(warp);
    if (warp < last_) {
      ListPosition(offsets, warp);
    } else if (warp - last_ <= sequences_) {
      ListTail(offsets, warp - last_);
    }
    const unsigned first_spare = offsets[sequences_] + blockIdx.x * kBlockThreads + threadIdx.x;
#pragma unroll 1
    for (unsigned row = first_spare; row < count_; row += gridDim.x * kBlockThreads)
      Put(row, static_cast<int>(row), last_ + 1);
  }

 private:
  static constexpr int kMostSequences = 2048;
  static constexpr int kWarps = kBlockThreads / kWarpSize;
  // Empty sequences follow the last, at least a warp's worth.
  using Offsets = int[kMostSequences + kBlockThreads];

  __device__ void Prefetch([[maybe_unused]] int warp) const {
#if __CUDA_ARCH__ >= 900
    if (Lane() == 0 && prefetched_ > 0) {
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(dy_ + warp * prefetched_),
                   "r"(prefetched_ * kVectorBytes));
    }
#endif
  }

  // Counting from the end, a sequence's last row has position 1.
  __device__ int Distance(int position) const { return position - (from_end_ ? 1 : 0); }

  __device__ int RowAt(const Offsets& offsets, int sequence, int distance) const {
    return from_end_ ? offsets[sequence + 1] - 1 - distance : offsets[sequence] + distance;
  }

  __device__ static int Length(const Offsets& offsets, int sequence) {
    return offsets[sequence + 1] - offsets[sequence];
  }

  // The rows that are nearer than `distance`, or belong to the first `whole` sequences.
  __device__ int RowsBefore(const Offsets& offsets, int distance, int whole) const {
    int count = 0;
#pragma unroll 4
    for (int sequence = whole + Lane(); sequence < sequences_; sequence += kWarpSize)
      count += std::min(Length(offsets, sequence), distance);
    return offsets[whole] + __reduce_add_sync(kWholeWarp, count);
  }

  __device__ void ListPosition(const Offsets& offsets, int position) const {
    const int distance = Distance(position);
    int rank = RowsBefore(offsets, std::max(distance, 0), 0);
    if (Lane() == 0) starts_[position] = rank;
    if (distance < 0) return;
#pragma unroll 4
    for (int first = 0; first < sequences_; first += kWarpSize) {
      const int sequence = first + Lane();
      const bool reaches = Length(offsets, sequence) > distance;
      const unsigned reaching = Ballot(reaches);
      const int earlier = __popc(reaching & ((1U << Lane()) - 1));
      if (reaches) Put(rank + earlier, RowAt(offsets, sequence, distance), position);
      rank += __popc(reaching);
    }
  }

  // One past the last sequence finds where the spare rows start.
  __device__ void ListTail(const Offsets& offsets, int sequence) const {
    const int distance = std::max(Distance(last_), 0);
    const int rank = RowsBefore(offsets, distance, sequence);
    if (Lane() == 0 && sequence == 0) starts_[last_] = rank;
    if (Lane() == 0 && sequence == sequences_) starts_[last_ + 1] = rank;
    for (int i = Lane(); i < Length(offsets, sequence) - distance; i += kWarpSize)
      Put(rank + i, RowAt(offsets, sequence, distance + i), last_);
  }

  __device__ void Put(unsigned rank, int row, int id) const {
    rows_[rank] = row;
    ids_[rank] = id;
  }

  SegmentsView segments_;
  int sequences_;
  unsigned count_;
  int last_;
  bool from_end_;
  // As in SortedRows.
  int32_t* rows_;
  int32_t* ids_;
  int32_t* starts_;
  // Each warp prefetches so many vectors.
  const uint4* dy_;
  int prefetched_ = 0;
};

}  // namespace

void ScatterByPosition(CudaContext& context, const Tensor& dy, const PositionOrder& order,
                       std::span<const ScatterTarget> targets) {
  const int64_t positions = targets[0].table.tensor.rows();
  if (!PositionLister::IsQuickerThanASort(order.segments, positions)) {
    ScatterRows(context, dy, 1, targets);
    return;
  }
  const SortedRows sorted(dy, positions);
  const PositionLister lister(dy, order, positions, sorted);
  ForEachBlock<kBlockThreads, 8>(context, {.x = lister.blocks()}, lister);
  ScatterSortedRows(context, dy, 1, targets, sorted);
}

}  // namespace reel::internal
