#pragma once

#include "reel/ops/attention/pair_tile.cuh"

namespace reel::internal {

// One warp's share of the bias's gradient, in its lanes' registers. The terms of a tile are summed
// in shared memory as whole multiples of a small part of the largest, since sums of integers do not
// depend on their order.
class WarpBins {
 public:
  static constexpr int kBins = kMaxBiasDistances + kBiasTimeBuckets;
  // Shared memory that is the warp's own during one call of Add: the bins, and then a place for
  // each lane that nothing reads.
  using Scratch = int[kBins + kWarpSize];

  __device__ void Add(Fragment& dscores, const PairTile& tile, const BiasView<float>& bias,
                      Scratch& totals) {
#pragma unroll
    for (int i = 0; i < kLaneBins; ++i) totals[Bin(i)] = 0;
    float largest = 0;
    dscores.ForEach([&](float dscore, int, int) { largest = fmaxf(largest, fabsf(dscore)); });
    const float unit = fmaxf(LaneReduce(largest, Maximum()) / kUnitsInLargest, kLeastUnit);
    const float per_unit = 1 / unit;
    __syncwarp();
    Run runs[2];
    tile.ForEachBin(dscores, bias, [&](float dscore, int half, int bin) {
      runs[half].Add(bin, __float2int_rn(dscore * per_unit), totals);
    });
    for (const Run& run : runs) atomicAdd(&totals[run.bin], run.units);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kLaneBins; ++i) sums_[i] += unit * static_cast<float>(totals[Bin(i)]);
  }

  __device__ void Store(float factor, int bins, float* out) const {
#pragma unroll
    for (int i = 0; i < kLaneBins; ++i) {
      if (Bin(i) < bins) out[Bin(i)] = factor * sums_[i];
    }
  }

 private:
  static_assert(kBins % kWarpSize == 0);
  static constexpr int kLaneBins = kBins / kWarpSize;
  // A warp's 1,024 terms then fit an int together.
  static constexpr float kUnitsInLargest = 0x1p20F;
  static constexpr float kLeastUnit = 0x1p-120F;

  // The latest terms of a row, as long as they share a bin. Most neighbours do, in time and beyond
  // the farthest distance, and atomic additions to one address would queue.
  struct Run {
    __device__ void Add(int next_bin, int term, Scratch& totals) {
      const bool ends = next_bin != bin && units != 0;
      // A lane whose run goes on adds to its spare place, which avoids a branch for each term.
      atomicAdd(&totals[ends ? bin : kBins + Lane()], units);
      bin = next_bin;
      units = ends ? term : units + term;
    }

    int bin = 0;
    int units = 0;
  };

  __device__ static int Bin(int i) { return i * kWarpSize + Lane(); }

  float sums_[kLaneBins] = {};
};

}  // namespace reel::internal
