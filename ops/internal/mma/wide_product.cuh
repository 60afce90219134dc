// A matrix product for Hopper whose result goes on, row by row, without leaving the chip.
//
// A block stays on its multiprocessor and takes one tile of up to 136 rows by 256 outputs after
// another. One thread loads by TMA. Two warpgroups multiply, 128 outputs each, and leave their sums
// in shared memory as bf16. The other warps finish those rows during the next tile's products. If
// those are short, and at the last tile, all warps help. Two blocks form a cluster, and share each
// load of weights.
//
// The product is computed transposed, so that the rows are the dimension that wgmma takes in steps
// of 8. A tile can then have as many rows as divide the work evenly among the multiprocessors.
#pragma once

#include <cmath>

#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/row_share.cuh"
#include "reel/ops/internal/mma/tma.cuh"
#include "reel/ops/internal/mma/wgmma.cuh"

namespace reel::internal {

constexpr int kWideRows = LongFragment::kCols;
constexpr int kWideCols = 4 * kSide;
// The outputs of a warpgroup.
constexpr int kWideHalf = kWideCols / 2;

// One row of a tile's result. An odd number of chunks spreads a column over all banks.
struct alignas(kVectorBytes) WideRow {
  BFloat16 values[kWideCols];
  // What a multiplying thread may leave for the finishing ones: a bit for each value.
  int64_t marks[kWideCols / kSide];
  Chunk padding;
};

struct WideShared {
  static constexpr int kStages = 3;

  struct Stage {
    Tile weights[2][2];
    BFloat16 rows[kWideRows][kSide];
  };

  Stage stages[kStages];
  WideRow sums[kWideRows];
  Ring<kStages> loads;
  Ring<1> results;
};

static_assert(sizeof(WideShared) <= kHopperSharedBytes);

using WideShare = RowShare<2>;

// Of a tile, or for a warpgroup of its half.
struct WideCorner {
  int row;
  int col;
};

// What becomes of the product. A kind of it hides those of these members that it needs, and adds
// `operator()(share, key, row)`, which finishes a WideRow.
struct WideFinish {
  // If so, a tile has 128 outputs of the first half, and beside them those of the second.
  static constexpr bool kPaired = false;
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
  // What a finishing thread fetches once.
  __device__ static uint64_t Key() { return 0; }
};

// The product is rows · weightsᵀ, or with kAsStored rows · weights.
template <Reading kReading, typename Finish>
class WideProduct {
 public:
  static void Launch(CudaContext& context, const Tensor& rows, const Tensor& weights,
                     const Finish& finish) {
    const WideProduct product(context, Panel(rows), Panel(weights), finish);
    ForEachBlock<kThreads, 1>(context,
                              {.x = 2 * std::min(product.tasks_, context.multiprocessors() / 2),
                               .threads = kThreads,
                               .shared_bytes = sizeof(WideShared),
                               .cluster = 2},
                              product);
  }

  __device__ void Prepare() const {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    auto& shared = DynamicShared<WideShared, kSomeGpus>();
    if (threadIdx.x == kLoader * kWarpSize) {
      rows_.Warm();
      weights_.Warm();
      shared.loads.Init(1, 2 * kMultipliers);
      shared.results.Init(kMultipliers * kWarpSize, (kMultipliers + kFinishers) * kWarpSize);
    }
    __syncthreads();
    SyncCluster();
#endif
  }

  __device__ void operator()() const {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    auto& shared = DynamicShared<WideShared, kSomeGpus>();
    if (const int warp = Uniform(static_cast<int>(threadIdx.x) / kWarpSize); warp < kMultipliers) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 168;");
      Multiply(shared, warp);
    } else {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 88;");
      if (warp < kLoader) {
        const uint64_t key = finish_.Key();
        for (unsigned done = 0; TaskOf(done) < tasks_; ++done)
          FinishTile(shared, key, done, warp - kMultipliers);
      } else if (Lane() == 0) {
        Load(shared);
      }
    }
#else
    __trap();
#endif
  }

 private:
  // In warps.
  static constexpr int kMultipliers = 8;
  static constexpr int kFinishers = 7;
  static constexpr int kLoader = kMultipliers + kFinishers;
  static constexpr int kThreads = (kLoader + 1) * kWarpSize;

  static constexpr int kTileCols = Finish::kPaired ? kWideHalf : kWideCols;
  // The threads that finish a row.
  static constexpr int kLanes = kTileCols / (2 * Pack::kSize);
  static constexpr int kWarpRowsAtOnce = kWarpSize / kLanes;

  WideProduct(const CudaContext& context, const Panel& rows, const Panel& weights,
              const Finish& finish)
      : finish_(finish),
        row_count_(rows.rows),
        steps_(static_cast<int>(CeilDiv(rows.cols, kSide))) {
    const auto outputs = static_cast<int>(
        RoundUp(kReading == kTransposed ? weights.rows : weights.cols, Pack::kSize));
    cols_ = Finish::kPaired ? outputs / 2 : outputs;
    second_half_ = Finish::kPaired ? cols_ : kWideHalf;
    strips_ = static_cast<int>(CeilDiv(cols_, kTileCols));
    // A task is a pair of tiles, one above the other. They get shorter until the last round is
    // full.
    const int64_t fewest = CeilDiv(rows.rows, 2 * kWideRows) * strips_;
    const int64_t pairs = RoundUp(fewest, context.multiprocessors() / 2) / strips_;
    tile_rows_ = static_cast<int>(CeilDiv(rows.rows, 2 * pairs));
    pairs_ = static_cast<int>(CeilDiv(rows.rows, 2 * tile_rows_));
    tasks_ = pairs_ * strips_;
    // So that both kinds of warps are ready for the next tile's sums together.
    const double left_over = std::max(1 - static_cast<double>(rows.cols) / Finish::kEffort, 0.0);
    shared_rounds_ = static_cast<int>(
        std::lround(left_over * tile_rows_ / ((kFinishers + kMultipliers) * kWarpRowsAtOnce)));
    across_ = outputs <= rows.rows;
    rows_ = {rows, 1, tile_rows_};
    weights_ = {weights, 1};
  }

  // The task that this block takes after so many.
  __device__ static int TaskOf(unsigned done) {
    return static_cast<int>(blockIdx.x / 2 + done * (gridDim.x / 2));
  }

  // The tasks that run together go through the smaller matrix, which stays in L2.
  __device__ WideCorner CornerOf(int task) const {
    const unsigned inner = across_ ? strips_ : pairs_;
    const auto slow = static_cast<int>(task / inner);
    const auto fast = static_cast<int>(task % inner);
    return {(2 * (across_ ? slow : fast) + static_cast<int>(blockIdx.x % 2)) * tile_rows_,
            (across_ ? fast : slow) * kTileCols};
  }

  __device__ void Load(WideShared& shared) const {
    const auto half = static_cast<int>(blockIdx.x % 2);
    const auto bytes = static_cast<int>(sizeof(WideShared::Stage::weights) +
                                        tile_rows_ * kSide * sizeof(BFloat16));
    unsigned use = 0;
    for (unsigned done = 0; TaskOf(done) < tasks_; ++done) {
      const WideCorner corner = CornerOf(TaskOf(done));
      for (int depth = 0; depth < steps_ * kSide; depth += kSide, ++use) {
        Barrier& arrival = shared.loads.Claim(use);
        WideShared::Stage& stage = shared.stages[shared.loads.Stage(use)];
        arrival.ArriveExpecting(bytes);
        rows_.StartLoad(stage.rows, 0, corner.row, depth, arrival);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const int output = corner.col + half * second_half_ + i * kSide;
          weights_.StartLoadForPair(stage.weights[half][i],
                                    kReading == kTransposed ? output : depth,
                                    kReading == kTransposed ? depth : output, arrival);
        }
      }
    }
    // The block must outlast what its partner sends it.
    for (int stage = 0; stage < WideShared::kStages; ++stage) shared.loads.Claim(use + stage);
  }

  __device__ void Multiply(WideShared& shared, int warp) const {
    const int half = Team();
    const auto release = [&](unsigned use) {
      if (Lane() < 2) shared.loads.ReleaseTo(Lane(), use);
    };
    unsigned use = 0;
    for (unsigned done = 0; TaskOf(done) < tasks_; ++done) {
      const WideCorner corner = CornerOf(TaskOf(done));
      const auto weigh = finish_.Weigher({corner.row, corner.col + half * second_half_});
      LongFragment sums[2] = {};
      for (int step = 0; step < steps_; ++step, ++use) {
        StartStep(shared.stages[shared.loads.Await(use)], half, sums, step > 0);
        wgmma::Await<1>();
        if (step > 0) release(use - 1);
      }
      wgmma::Await(sums);
      release(use - 1);
      Barrier& arrival = shared.results.Claim(done);
      finish_.StartMarks(corner, tile_rows_, shared.sums);
      Put(shared, half, sums, weigh);
      asm volatile("cp.async.wait_all;" ::: "memory");
      arrival.Arrive();
      FinishTile(shared, finish_.Key(), done, kFinishers + warp);
    }
  }

  __device__ static void StartStep(const WideShared::Stage& stage, int half,
                                   LongFragment (&sums)[2], bool add) {
    constexpr int kDown = kReading == kAsStored ? 1 : 0;
    wgmma::Begin(sums);
#pragma unroll
    for (int depth = 0; depth < kSide; depth += kStepDepth) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        wgmma::Issue<kDown>(
            sums[i], wgmma::Describe(stage.weights[half][i], kDown * depth, (1 - kDown) * depth),
            wgmma::Describe(stage.rows, 0, depth), add || depth > 0 ? 1 : 0);
      }
    }
    wgmma::Commit();
  }

  // Transposes the sums into shared memory.
  template <typename Weigh>
  __device__ static void Put(WideShared& shared, int half, const LongFragment (&sums)[2],
                             const Weigh& weigh) {
    const int block = Lane() / 8;
    const int col = half * kWideHalf + block / 2 * kSide + WarpRow() + block % 2 * 8;
    const uint32_t address = SharedAddress(&shared.sums[Lane() % 8].values[col]);
#pragma unroll
    for (int group = 0; group < kWideRows / 8; ++group) {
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

  // The warps take the rows of a tile in rounds. The multiplying ones have no part in the later
  // rounds, during which they are at the next tile.
  __device__ void FinishTile(WideShared& shared, uint64_t key, unsigned done, int warp) const {
    constexpr int kSharedRows = (kFinishers + kMultipliers) * kWarpRowsAtOnce;
    const WideCorner corner = CornerOf(TaskOf(done));
    const int shared_end = TaskOf(done + 1) < tasks_ ? shared_rounds_ * kSharedRows : kWideRows;
    const int end = warp < kFinishers ? tile_rows_ : std::min(tile_rows_, shared_end);
    int first = warp * kWarpRowsAtOnce;
    if (warp < kFinishers || first < end) shared.results.Await(done);
#pragma unroll 1
    for (; first < end; first += first < shared_end ? kSharedRows : kFinishers * kWarpRowsAtOnce) {
      const int row = first + Lane() / kLanes;
      const bool is_live = row < tile_rows_ && corner.row + row < row_count_;
      finish_(WideShare(kLanes, corner.row + row, corner.col, is_live ? cols_ : 0), key,
              shared.sums[std::min(row, kWideRows - 1)]);
    }
    shared.results.Release(done);
  }

  TileMap rows_;
  TileMap weights_;
  Finish finish_;
  int row_count_;
  int steps_;
  // If the outputs are paired, that is of one half.
  int cols_ = 0;
  // How many outputs the second warpgroup's lie after the first's.
  int second_half_ = 0;
  int tile_rows_ = 0;
  int shared_rounds_ = 0;
  int strips_ = 0;
  int pairs_ = 0;
  int tasks_ = 0;
  bool across_ = false;
};

// A value for each of the four outputs of a multiplying thread, and zero beyond `count`.
class OutputTerms {
 public:
  __device__ OutputTerms(const float* terms, int first, int count) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int output = first + i / 2 * kSide + Fragment::Row(i % 2);
      terms_[i] = terms != nullptr && output < count ? terms[output] : 0;
    }
  }

  // That of sum `i` of a group.
  __device__ float operator[](int i) const { return terms_[i / 2]; }

 private:
  float terms_[4] = {};
};

}  // namespace reel::internal
