// The table's gradient. Blocks own items and sweep the rows, scoring them again; sweep.cuh has the
// tiling. A first launch sorts each tile's targets by the warp that owns their item, so that the
// sweep subtracts them from the softmax before it rounds. A last one adds up an item's slots.
#include <cub/block/block_scan.cuh>

#include "reel/ops/loss/sweep_loops.cuh"

namespace reel::internal {
namespace {

// A warp's part of a Fragment, in shared memory and in the order in which its lanes read it.
struct WarpScores {
  __device__ static int PlaceOf(int row, int col) {
    return (col / 8 * kWarpSize + row % 8 * 4 + col % 8 / 2) * 4 + row / 8 * 2 + col % 2;
  }

  __device__ float4& Mine(int group) {
    return reinterpret_cast<float4*>(values)[group * kWarpSize + Lane()];
  }

  alignas(sizeof(float4)) float values[kWarpRows * kSide];
};

// What one row puts on one item.
struct alignas(8) Target {
  // In a WarpScores, or -1 where an earlier entry of the row stands for this one too.
  int place = -1;
  float weight = 0;
};

// For each tile of rows, its targets in buckets of a warp's items. The order within a bucket varies
// from run to run, and has no effect.
struct Buckets {
  explicit Buckets(const SweptLoss& loss)
      : starts(loss.target_starts),
        targets(static_cast<Target*>(loss.sorted_targets.raw())),
        tile_targets(kSide * static_cast<int>(loss.terms.ids.cols)) {}

  __device__ Target* Targets(int tile) const { return targets + int64_t{tile} * tile_targets; }

  Matrix<int32_t> starts;
  Target* targets;
  int tile_targets;
};

// Blocks along x take the tiles, and those along y as many buckets as they have threads.
struct TargetSorter {
  static constexpr int kThreads = 512;
  static constexpr int kItems = kThreads * kWarpRows;

  __device__ void operator()() const {
    using Scan = cub::BlockScan<int, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ Scan::TempStorage scratch;
    __shared__ int cursors[kThreads];
    const int first_item = static_cast<int>(blockIdx.y) * kItems;

    cursors[threadIdx.x] = 0;
    __syncthreads();
    int below = 0;
    ForEachTarget([&](int64_t /*row*/, int /*entry*/, int32_t id) {
      if (id < first_item) {
        ++below;
      } else if (id - first_item < kItems) {
        atomicAdd(&cursors[(id - first_item) / kWarpRows], 1);
      }
    });
    below = BlockReduce(below, Plus());
    int start = 0;
    const int count = cursors[threadIdx.x];
    Scan(scratch).ExclusiveSum(count, start);
    start += below;
    cursors[threadIdx.x] = start;
    const int64_t bucket = first_item / kWarpRows + threadIdx.x;
    if (bucket == 0) buckets.starts[blockIdx.x][0] = 0;
    if (bucket + 1 < buckets.starts.cols) buckets.starts[blockIdx.x][bucket + 1] = start + count;
    __syncthreads();

    ForEachTarget([&](int64_t row, int entry, int32_t id) {
      if (id < first_item || id - first_item >= kItems) return;
      const int at = atomicAdd(&cursors[(id - first_item) / kWarpRows], 1);
      buckets.Targets(blockIdx.x)[at] = Merged(row, entry, id);
    });
  }

  template <typename Visit>
  __device__ void ForEachTarget(const Visit& visit) const {
    terms.ForEachTargetOfTile<kSide, kThreads>(blockIdx.x, threadIdx.x, visit);
  }

  __device__ Target Merged(int64_t row, int entry, int32_t id) const {
    const int32_t* ids = terms.ids[row];
    const float* weights = terms.weights[row];
    const auto entries = static_cast<int>(terms.ids.cols);
    int copies = 0;
#pragma unroll 8
    for (int other = 0; other < entries; ++other) copies += ids[other] == id ? 1 : 0;
    float weight = weights[entry];
#pragma unroll 1
    for (int other = 0; copies > 1 && other < entries; ++other) {
      if (ids[other] != id || other == entry) continue;
      if (other < entry) return {};
      weight += weights[other];
    }
    return {WarpScores::PlaceOf(id % kWarpRows, static_cast<int>(row % kSide)),
            static_cast<float>(terms.scale) * terms.row_weights[row] * weight};
  }

  LossTerms terms;
  Buckets buckets;
};

// One warp's targets, tile after tile. It reads ahead, so that it never waits for them.
class TargetStream {
 public:
  __device__ TargetStream(const Buckets& buckets, int bucket, int begin, int end)
      : buckets_(buckets),
        bucket_(bucket),
        end_(bucket + 1 < buckets.starts.cols ? end : 0),
        next_bound_(BoundIn(begin)) {
    MoveTo(begin);
  }

  // `scratch` holds zeros before and after.
  __device__ void SubtractFrom(Fragment& weights, int tile, WarpScores& scratch) {
    if (range_.x < range_.y) {
      Spread(tile, scratch);
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const float4 mine = std::exchange(scratch.Mine(group), {});
        weights.values[group][0] -= mine.x;
        weights.values[group][1] -= mine.y;
        weights.values[group][2] -= mine.z;
        weights.values[group][3] -= mine.w;
      }
    }
    MoveTo(tile + 1);
  }

 private:
  __device__ void MoveTo(int tile) {
    range_ = {__shfl_sync(kWholeWarp, next_bound_, 0), __shfl_sync(kWholeWarp, next_bound_, 1)};
    const int at = range_.x + Lane();
    first_ = at < range_.y ? buckets_.Targets(tile)[at] : Target();
    next_bound_ = BoundIn(tile + 1);
  }

  // Even lanes get the bucket's start, and odd ones its end. What all lanes load alike, the
  // compiler would move to a uniform register, and so wait for at once.
  __device__ int BoundIn(int tile) const {
    return tile < end_ ? buckets_.starts[tile][bucket_ + Lane() % 2] : 0;
  }

  __device__ void Spread(int tile, WarpScores& scratch) const {
    const auto put = [&](Target target) {
      if (target.place >= 0) scratch.values[target.place] = target.weight;
    };
    __syncwarp();
    put(first_);
#pragma unroll 1
    for (int at = range_.x + kWarpSize + Lane(); at < range_.y; at += kWarpSize)
      put(buckets_.Targets(tile)[at]);
    __syncwarp();
  }

  const Buckets& buckets_;
  int bucket_;
  int end_;
  int next_bound_;
  int2 range_ = {};
  // This lane's, among the first of the range.
  Target first_;
};

template <typename Loop>
struct TableBlock {
  struct Shared : Loop::Shared {
    WarpScores scratch[Loop::kGroupRows / kWarpRows];
  };

  // The notes are the rows' Pulls.
  struct Weigher {
    __device__ void Weigh(int tile, const float* notes, Fragment& scores) {
      reinterpret_cast<const Pulls*>(notes)->Weigh(scale, scores);
      targets.SubtractFrom(scores, tile, scratch);
    }

    template <typename Sums>
    __device__ static void Settle(Sums& /*sums*/) {}
    __device__ static void Finish() {}

    float scale;
    WarpScores& scratch;
    TargetStream targets;
  };

  __device__ void operator()() const {
    auto& shared = DynamicShared<Shared, kSomeGpus>();
    loop.Run(shared, [&](const Shares::Part& part) {
      const int warp = Uniform(static_cast<int>(threadIdx.x) / kWarpSize);
      for (int group = 0; group < kGroups; ++group) shared.scratch[warp].Mine(group) = {};
      const int bucket = part.group * Loop::kGroupRows / kWarpRows + warp;
      return Weigher{scale, shared.scratch[warp], {buckets, bucket, part.begin, part.end}};
    });
  }

  Loop loop;
  // From scores to logits in base 2.
  float scale;
  Buckets buckets;
};

struct ItemFinisher {
  __device__ void operator()(int64_t item, int64_t col) const {
    using Sums = Vector<float, Pack::kSize>;
    Pack sum = {};
    panels.ForEachSlotOf<5>(
        static_cast<int>(item), [&](int at) { return Sums::Load(panels.sums[at] + col); },
        [&](const Sums& part) { sum += Pack::Of(part); });
    const float boost = log_q != nullptr ? Exp(-log_q[item]) : 1;
    gradient.StoreOrAdd(item, col, sum * (*factor * boost), add);
  }

  SweepPanels panels;
  const float* factor;
  const float* log_q;
  FloatMatrix gradient;
  bool add;
};

}  // namespace

// Of the two sweeps, this one needs more shared memory.
bool FitsSweeps(const CudaContext& context, int64_t dim) {
  size_t bytes = 0;
  WithRowTiles(
      dim, [&]<int kTiles>() { bytes = sizeof(typename TableBlock<PlainSweep<kTiles>>::Shared); });
  return dim <= kMostRowTiles * kSide && std::cmp_less_equal(bytes, context.shared_bytes());
}

void SortTargets(CudaContext& context, SweptLoss& loss) {
  const int64_t tiles = CeilDiv(loss.terms.ids.rows, kSide);
  const int64_t items = RoundUp(loss.table.rows(), kSide);
  loss.target_starts = loss.table.EmptyLike({tiles, items / kWarpRows + 1}, DType::kI32);
  loss.sorted_targets =
      loss.table.EmptyLike({tiles, kSide * loss.terms.ids.cols, sizeof(Target)}, DType::kU8);
  ForEachBlock<TargetSorter::kThreads>(
      context, {tiles, CeilDiv(items, TargetSorter::kItems), TargetSorter::kThreads},
      TargetSorter{loss.terms, Buckets(loss)});
}

void SweepRows(CudaContext& context, const SweptLoss& loss, const Tensor& factor,
               const Gradient::Destination& table_gradient) {
  const SweepInputs inputs = {loss.table, loss.states, loss.hidden_by_item,
                              loss.pulls.data<float>(), sizeof(Pulls) / sizeof(float) / kSide};
  WithSweep(context, inputs, [&]<typename Loop>(const Loop& loop) {
    LaunchSweep(context, TableBlock<Loop>{loop, static_cast<float>(loss.terms.scale) * kLog2E,
                                          Buckets(loss)});
    ForEachPack(context, Extent(loss.table),
                ItemFinisher{loop.panels, factor.data<float>(), loss.terms.log_q,
                             FloatMatrix(table_gradient.tensor), table_gradient.add});
  });
}

}  // namespace reel::internal
