// A block scans 32 columns of one sequence, and each of its 16 warps takes a stretch of the rows. A
// stretch maps the state before it to that after it by a factor and a shift. The warps work out
// their maps, compose those of the warps before them, and then walk their rows again. So a sequence
// of n rows takes n / 8 steps in a row, which are bound by the latency of their loads.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/sequence/sequence_kernels.h"

namespace reel::internal {
namespace {

constexpr int kStretches = 16;
constexpr int kScanLoads = 4;

// state → factor * state + shift.
struct AffineMap {
  __device__ float operator()(float state) const { return factor * state + shift; }

  float factor;
  float shift;
};

// Calls `use(step, state)` for this warp's share of `steps`, where `map_of(step)` leads from one
// state to the next. Returns the state after that share.
template <typename MapOf, typename Use>
__device__ float ScanBlock(int steps, float state, const MapOf& map_of, const Use& use) {
  __shared__ AffineMap maps[kStretches][kWarpSize];
  const int each = (steps + kStretches - 1) / kStretches;
  const int begin = std::min(steps, each * static_cast<int>(threadIdx.y));
  const int end = std::min(steps, begin + each);
  AffineMap own = {1, 0};
  ForEachLoaded<kScanLoads>(begin, end, map_of, [&](int /*step*/, AffineMap next) {
    own = {next.factor * own.factor, next(own.shift)};
  });
  maps[threadIdx.y][threadIdx.x] = own;
  __syncthreads();
  // A factor may have overflowed, which must not spoil a state of zero.
  for (unsigned earlier = 0; earlier < threadIdx.y; ++earlier) {
    const AffineMap map = maps[earlier][threadIdx.x];
    state = state == 0 ? map.shift : map(state);
  }
  ForEachLoaded<kScanLoads>(begin, end, map_of,
                            [&](int step, AffineMap next) { use(step, state = next(state)); });
  return state;
}

// The block after the last sequence's has the spare rows.
struct ScanPass {
  explicit ScanPass(const Scan& scan)
      : segments(scan.segments), gates(scan.gates), inputs(scan.inputs), states(scan.states) {}

  Grid grid() const {
    return {.x = segments.sequences() + 1,
            .y = CeilDiv(states.cols, kWarpSize),
            .threads = {kWarpSize, kStretches}};
  }

  // Threads beyond the last column repeat it, and store nothing.
  __device__ int64_t col() const { return std::min(wanted_col(), states.cols - 1); }
  __device__ bool stores() const { return wanted_col() < states.cols; }
  __device__ static int64_t wanted_col() { return int64_t{blockIdx.y} * kWarpSize + threadIdx.x; }
  __device__ bool has_spare_rows() const { return blockIdx.x == segments.sequences(); }

  __device__ void ZeroSpareRows(const FloatMatrix& out) const {
    for (int64_t row = segments.live_rows() + threadIdx.y; row < out.rows && stores();
         row += kStretches)
      out.StoreOne(row, col(), 0);
  }

  SegmentsView segments;
  FloatMatrix gates;
  FloatMatrix inputs;
  FloatMatrix states;
};

struct ScanForward : ScanPass {
  __device__ void operator()() const {
    if (has_spare_rows()) {
      ZeroSpareRows(states);
      return;
    }
    const RowRange rows = segments.Sequence(blockIdx.x);
    const float last = ScanBlock(
        static_cast<int>(rows.size()), cache.Before(blockIdx.x, col()),
        [&](int step) {
          const int64_t row = rows.begin + step;
          return AffineMap{gates.LoadOne(row, col()), inputs.LoadOne(row, col())};
        },
        [&](int step, float state) {
          if (stores()) states.StoreOne(rows.begin + step, col(), state);
        });
    if (threadIdx.y == kStretches - 1 && stores()) cache.Keep(blockIdx.x, col(), last);
  }

  ScanCacheView<float> cache;
};

struct ScanBackward : ScanPass {
  __device__ void operator()() const {
    if (has_spare_rows()) {
      ZeroSpareRows(dgates);
      ZeroSpareRows(dinputs);
      return;
    }
    const RowRange rows = segments.Sequence(blockIdx.x);
    ScanBlock(
        static_cast<int>(rows.size()), 0,
        [&](int step) {
          const int64_t row = rows.end - 1 - step;
          return AffineMap{step > 0 ? gates.LoadOne(row + 1, col()) : 0,
                           inputs.LoadOne(row, col())};
        },
        [&](int step, float total) {
          const int64_t row = rows.end - 1 - step;
          if (!stores()) return;
          dinputs.StoreOne(row, col(), total);
          dgates.StoreOne(row, col(),
                          row > rows.begin ? total * states.LoadOne(row - 1, col()) : 0);
        });
  }

  FloatMatrix dgates;
  FloatMatrix dinputs;
};

}  // namespace

void RunScan(CudaContext& context, const Scan& scan, const ScanCache& cache) {
  const ScanPass pass(scan);
  ForEachBlock<kWarpSize * kStretches>(context, pass.grid(),
                                       ScanForward{pass, ScanCacheView<float>(cache)});
}

void RunScanBackward(CudaContext& context, const Scan& scan, const ScanGradients& gradients) {
  const ScanPass pass(scan);
  ForEachBlock<kWarpSize * kStretches>(
      context, pass.grid(),
      ScanBackward{pass, FloatMatrix(gradients.dgates), FloatMatrix(gradients.dinputs)});
}

template void ForEachIndex(CudaContext&, int64_t, const PositionCounter&);

}  // namespace reel::internal
