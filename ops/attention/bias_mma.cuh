// The relative bias and the dropout of attention on tensor cores. Both apply to a tile in
// registers.
#pragma once

#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/internal/mma/fragment.cuh"

namespace reel::internal {

// Where the pairs of a fragment lie in the batch.
struct PairTile {
  // Calls `visit(value, query, key)` for each of this thread's values. A row past the batch stands
  // in for its last.
  template <typename Visit>
  __device__ void ForEach(Fragment& pairs, const Visit& visit) const {
    pairs.ForEach([&](float& value, int half, int col) {
      const int own = std::min(first_own + Fragment::Row(half), rows - 1);
      const int met = std::min(first_met + col, rows - 1);
      visit(value, owns_queries ? own : met, owns_queries ? met : own);
    });
  }

  __device__ void AddTo(Fragment& scores, const BiasView<float>& bias) const {
    if (!bias.defined()) return;
    ForEach(scores, [&](float& score, int query, int key) { score += bias.Term(query, key); });
  }

  // For the head of this block.
  __device__ void Drop(Fragment& pairs, const WeightDropout<float>& dropout) const {
    if (!dropout.on()) return;
    const HeadDropout<float> factor = dropout.Of(blockIdx.y);
    ForEach(pairs, [&](float& value, int query, int key) { value *= factor(query, key); });
  }

  bool owns_queries;
  int first_own;
  int first_met;
  int rows;
};

// One warp's share of the bias's gradient, in its lanes' registers. The terms of a tile are summed
// in shared memory as whole multiples of a small part of the largest, since sums of integers do not
// depend on their order.
class WarpBins {
 public:
  static constexpr int kBins = kMaxBiasDistances + kBiasTimeBuckets;
  // Shared memory that is the warp's own during one call of Add.
  using Scratch = int[kBins];

  __device__ void Add(Fragment& dscores, const PairTile& tile, const BiasView<float>& bias,
                      Scratch& totals) {
#pragma unroll
    for (int i = 0; i < kLaneBins; ++i) totals[Bin(i)] = 0;
    float largest = 0;
    dscores.ForEach([&](float dscore, int, int) { largest = fmaxf(largest, fabsf(dscore)); });
    const float unit = fmaxf(LaneReduce(largest, Maximum()) / kUnitsInLargest, kLeastUnit);
    const float per_unit = 1 / unit;
    __syncwarp();
    tile.ForEach(dscores, [&](float dscore, int query, int key) {
      const int units = __float2int_rn(dscore * per_unit);
      if (units == 0) return;
      atomicAdd(&totals[bias.DistanceBin(query, key)], units);
      if (bias.has_times()) atomicAdd(&totals[bias.TimeBin(query, key)], units);
    });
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

  __device__ static int Bin(int i) { return i * kWarpSize + Lane(); }

  float sums_[kLaneBins] = {};
};

}  // namespace reel::internal
