// A matrix product for Hopper whose result goes on, row by row, without leaving the chip.
//
// A block stays on its multiprocessor and takes one tile of wide_tiles.cuh after another. One
// thread loads by TMA. Two warpgroups multiply, 128 outputs each, and leave their sums in shared
// memory as bf16. The other warps finish those rows during the next tile's products. If those are
// short, and at the last tile, all warps help.
#pragma once

#include <cmath>

#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/wide_tiles.cuh"

namespace reel::internal {

// What becomes of the product. A kind of it hides those of these members that it needs, and
// adds `operator()(share, key, row)`, which finishes a WideRow.
struct WideWork {
  // If so, a tile has 128 outputs of the first half, and beside them those of the second.
  static constexpr bool kPaired = false;
  // The most rows of a tile, which its products take as long as. It may be 128 instead.
  static constexpr int kRows = kWideRows;
  // Left alone, the finishing warps take as long over a tile as the products do over so many
  // inputs.
  static constexpr int kEffort = 512;

  // A multiplying thread calls this before a tile. The result may change its 8 sums of each group
  // of 8 rows.
  __device__ static auto Weigher(WideCorner /*corner*/) {
    return [](int /*group*/, Pack& /*sums*/) {};
  }
  // After the tile, it may start copies into the rows' marks.
  __device__ static void StartMarks(WideCorner /*corner*/, int /*count*/, WideRow* /*rows*/) {}
  // What a finishing thread fetches once for many rows.
  __device__ static uint64_t Key() { return 0; }
  // Is called for the rows of a block's first tile, whose finish nothing else can hide.
  __device__ static void Prefetch(const WideShare& /*share*/) {}
};

// The product is rows · weightsᵀ, or with kAsStored rows · weights.
template <Reading kReading, typename Work>
class WideProduct {
 public:
  static void Launch(CudaContext& context, const Tensor& rows, const Tensor& weights,
                     const Work& work) {
    const WideProduct product(context, Panel(rows), Panel(weights), work);
    ForEachBlock<kThreads, 1>(context,
                              {.x = product.tiles_.blocks(),
                               .threads = kThreads,
                               .shared_bytes = sizeof(Shared),
                               .cluster = 2},
                              product);
  }

  __device__ void Prepare() const {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    auto& shared = DynamicShared<Shared, kSomeGpus>();
    if (threadIdx.x == kWorkers * kWarpSize) {
      rows_.Warm();
      weights_.Warm();
      shared.loads.Init(1, 2 * kMultipliers);
      shared.results.Init(kMultipliers * kWarpSize, kWorkers * kWarpSize);
    }
    __syncthreads();
    SyncCluster();
#endif
  }

  __device__ void operator()() const {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    auto& shared = DynamicShared<Shared, kSomeGpus>();
    if (const int warp = Uniform(static_cast<int>(threadIdx.x) / kWarpSize); warp < kMultipliers) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 168;");
      unsigned use = 0;
      for (unsigned done = 0; tiles_.Has(done); ++done) {
        Multiply(shared, warp, done, use);
        Finish(shared, kFinishers + warp, done);
      }
    } else {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 88;");
      if (warp < kWorkers) {
        PrefetchFirstTile(warp - kMultipliers);
        for (unsigned done = 0; tiles_.Has(done); ++done) Finish(shared, warp - kMultipliers, done);
      } else if (Lane() == 0) {
        Load(shared);
      }
    }
#else
    __trap();
#endif
  }

 private:
  // In warps. One more loads.
  static constexpr int kMultipliers = 8;
  static constexpr int kFinishers = 7;
  static constexpr int kWorkers = kMultipliers + kFinishers;
  static constexpr int kThreads = (kWorkers + 1) * kWarpSize;

  static constexpr int kTileCols = Work::kPaired ? kWideHalf : kWideCols;
  // The threads that finish a row, and the rows that a warp finishes at once.
  static constexpr int kLanes = kTileCols / (2 * Pack::kSize);
  static constexpr int kAtOnce = kWarpSize / kLanes;

  using Shared = WideShared;

  WideProduct(const CudaContext& context, const Panel& rows, const Panel& weights, const Work& work)
      : weights_(weights, 1),
        work_(work),
        row_count_(rows.rows),
        inputs_(rows.cols),
        cols_(static_cast<int>(
                  RoundUp(kReading == kTransposed ? weights.rows : weights.cols, Pack::kSize)) /
              (Work::kPaired ? 2 : 1)),
        tiles_(rows.rows, cols_, context.multiprocessors()) {
    rows_ = {rows, 1, tiles_.height()};
    prefetch_step_ =
        static_cast<unsigned>(std::max<int64_t>(CeilDiv(inputs_, kSide) - Shared::kStages, 0));
    // So that both kinds of warps are ready for the next tile's sums together.
    const double left_over = std::max(1 - static_cast<double>(inputs_) / Work::kEffort, 0.0);
    shared_rounds_ =
        static_cast<int>(std::lround(left_over * tiles_.height() / (kWorkers * kAtOnce)));
  }

  // The first output of one of the two warpgroups.
  __device__ int HalfOf(const WideCorner& corner, int half) const {
    return corner.col + half * (Work::kPaired ? cols_ : kWideHalf);
  }

  __device__ void Load(Shared& shared) const {
    const auto half = static_cast<int>(blockIdx.x % 2);
    const auto bytes =
        static_cast<int>(sizeof(shared.weights[0]) + tiles_.height() * sizeof(shared.rows[0][0]));
    unsigned use = 0;
    for (unsigned done = 0; tiles_.Has(done); ++done) {
      const WideCorner corner = tiles_.CornerOf(done);
      for (int depth = 0; depth < inputs_; depth += kSide, ++use) {
        Barrier& arrival = shared.loads.Claim(use);
        const unsigned stage = Ring<Shared::kStages>::Stage(use);
        arrival.ArriveExpecting(bytes);
        rows_.StartLoad(shared.rows[stage], 0, corner.row, depth, arrival);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const int output = HalfOf(corner, half) + i * kSide;
          weights_.StartLoadForPair(shared.weights[stage][half][i],
                                    kReading == kTransposed ? output : depth,
                                    kReading == kTransposed ? depth : output, arrival);
        }
      }
    }
    // The block must outlast what its partner sends it.
    for (int stage = 0; stage < Shared::kStages; ++stage) shared.loads.Claim(use + stage);
  }

  // Of a row of a tile.
  __device__ WideShare ShareOf(const WideCorner& corner, int row) const {
    const bool is_live = row < tiles_.height() && corner.row + row < row_count_;
    return {kLanes, corner.row + row, corner.col, is_live ? cols_ : 0};
  }

  // It waits for a word from the first multiplying warp, since the product's loads come first.
  __device__ void PrefetchFirstTile(int worker) const {
    asm volatile("barrier.sync 1, %0;" ::"n"((kFinishers + 1) * kWarpSize) : "memory");
    const WideCorner corner = tiles_.CornerOf(0);
#pragma unroll 1
    for (int top = worker * kAtOnce; top < tiles_.height(); top += kFinishers * kAtOnce)
      work_.Prefetch(ShareOf(corner, top + Lane() / kLanes));
  }

  __device__ void Multiply(Shared& shared, int warp, unsigned done, unsigned& use) const {
    const int half = Team();
    const auto release = [&] {
      if (Lane() < 2) shared.loads.ReleaseTo(Lane(), use - 1);
    };
    const WideCorner corner = tiles_.CornerOf(done);
    const auto weigh = work_.Weigher({corner.row, HalfOf(corner, half)});
    LongFragment sums[2] = {};
    for (int step = 0; step * kSide < inputs_; ++step, ++use) {
      const unsigned stage = shared.loads.Await(use);
      // A warp is held up until it has issued its last product, by when the previous stage has
      // long been free. So it looks back after the first ones.
      StartDepths<0, kStepDepth>(shared.weights[stage][half], shared.rows[stage], sums);
      wgmma::Await<1>();
      if (step > 0) release();
      StartDepths<kStepDepth, kSide>(shared.weights[stage][half], shared.rows[stage], sums);
      if (use == prefetch_step_ && warp == 0)
        asm volatile("barrier.arrive 1, %0;" ::"n"((kFinishers + 1) * kWarpSize) : "memory");
    }
    wgmma::Await(sums);
    release();
    Barrier& arrival = shared.results.Claim(done);
    work_.StartMarks(corner, tiles_.height(), shared.sums);
    Put(shared, half, sums, weigh);
    asm volatile("cp.async.wait_all;" ::: "memory");
    arrival.Arrive();
  }

  template <int kBegin, int kEnd>
  __device__ static void StartDepths(const Tile (&weights)[2], const Shared::Rows& rows,
                                     LongFragment (&sums)[2]) {
    constexpr int kDown = kReading == kAsStored ? 1 : 0;
    wgmma::Begin(sums);
#pragma unroll
    for (int depth = kBegin; depth < kEnd; depth += kStepDepth) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        wgmma::Issue<Work::kRows, kDown>(
            sums[i], wgmma::Describe(weights[i], kDown * depth, (1 - kDown) * depth),
            wgmma::Describe(rows, 0, depth), 1);
      }
    }
    wgmma::Commit();
  }

  // Transposes the sums into shared memory.
  template <typename Weigh>
  __device__ static void Put(Shared& shared, int half, const LongFragment (&sums)[2],
                             const Weigh& weigh) {
    const int block = Lane() / 8;
    const int col = half * kWideHalf + block / 2 * kSide + WarpRow() + block % 2 * 8;
    const uint32_t address = SharedAddress(&shared.sums[Lane() % 8].values[col]);
#pragma unroll
    for (int group = 0; group < Work::kRows / 8; ++group) {
      Pack mine = Pack::Generate([&](int i) { return sums[i / 4].values[group][i % 4]; });
      weigh(group, mine);
      asm volatile(
          "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
              address + group * 8 * uint32_t{sizeof(shared.sums[0])}),
          "r"(NarrowPair<BFloat16>(mine[0], mine[1])), "r"(NarrowPair<BFloat16>(mine[2], mine[3])),
          "r"(NarrowPair<BFloat16>(mine[4], mine[5])), "r"(NarrowPair<BFloat16>(mine[6], mine[7]))
          : "memory");
    }
  }

  // The warps take the rows of a tile in rounds, the finishing ones first. The multiplying ones
  // have no part in the later rounds, during which they are at the next tile.
  __device__ void Finish(Shared& shared, int worker, unsigned done) const {
    constexpr int kSharedRows = kWorkers * kAtOnce;
    const WideCorner corner = tiles_.CornerOf(done);
    const int shared_end = tiles_.Has(done + 1) ? shared_rounds_ * kSharedRows : kWideRows;
    const int end = std::min(tiles_.height(), worker < kFinishers ? int{kWideRows} : shared_end);
    if (end > 0) {
      const uint64_t key = work_.Key();
      shared.results.Await(done);
#pragma unroll 1
      for (int top = worker * kAtOnce; top < end;
           top += top < shared_end ? kSharedRows : kFinishers * kAtOnce) {
        const int row = top + Lane() / kLanes;
        work_(ShareOf(corner, row), key, shared.sums[row]);
      }
    }
    shared.results.Release(done);
  }

  TileMap rows_;
  TileMap weights_;
  Work work_;
  int row_count_;
  int inputs_;
  // If the outputs are paired, that is of one half.
  int cols_;
  WideTiles<Work::kRows, kTileCols> tiles_;
  int shared_rounds_ = 0;
  // By which the last loads of the first tile have begun.
  unsigned prefetch_step_ = 0;
};

}  // namespace reel::internal
