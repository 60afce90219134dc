// What the two passes of a narrow layer share. A block is one team, and owns a strip of 64 rows of
// its result. All that it reads arrives in tiles, and the steps around the product work on whole
// fragments. Which steps there are is a branch that a whole grid takes alike.
#pragma once

#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/pipeline.cuh"
#include "reel/ops/internal/mma/product.cuh"
#include "reel/ops/internal/row_steps.cuh"
#include "reel/ops/lazy/layer_kernels.h"

namespace reel::internal {

constexpr int kStripTiles = kStripCols / kSide;

// The LayerNorm of a thread's two rows.
class RowNorm {
 public:
  RowNorm() = default;

  // The rows have `cols` values, and then zeros.
  __device__ RowNorm(const Tile& left, const Tile& right, int cols, float epsilon) {
    const Operand rows[] = {left.AsOperand(), right.AsOperand()};
    const float share = 1 / static_cast<float>(cols);
    RowTotals totals;
#pragma unroll
    for (const Operand& part : rows) totals.Add(part);
#pragma unroll
    for (int half = 0; half < 2; ++half) mean_[half] = totals[half] * share;

    float squares[2] = {};
#pragma unroll
    for (int i = 0; i < kStripTiles; ++i) {
      Fragment part = Fragment::Of(rows[i]);
      part.ForEach([&](float& x, int half, int) { x -= mean_[half]; });
      part.MaskFrom(cols - i * kSide, 0);
      part.ForEach([&](float x, int half, int) { squares[half] += x * x; });
    }
#pragma unroll
    for (int half = 0; half < 2; ++half)
      factor_[half] = rsqrtf(RowReduce(squares[half], Plus()) * share + epsilon);
  }

  __device__ void Apply(Fragment& x) const {
    x.ForEach([&](float& value, int half, int) {
      value = fmaf(value, factor_[half], -mean_[half] * factor_[half]);
    });
  }

  __device__ float factor(int half) const { return factor_[half]; }

 private:
  float mean_[2] = {};
  float factor_[2] = {};
};

// The dropout of a thread's two rows.
class RowDropout {
 public:
  __device__ RowDropout(const std::optional<DropoutMask>& mask, uint64_t seed, float kept,
                        int first_row)
      : mask_(mask), kept_(kept) {
    if (!mask) return;
#pragma unroll
    for (int half = 0; half < 2; ++half)
      keys_[half] = RandomBits(mask->Key(seed), first_row + Fragment::Row(half));
  }

  __device__ void Apply(Fragment& x, int first_col) const {
    if (!mask_) return;
    const auto first_pair = static_cast<uint32_t>(first_col + Fragment::Col(0)) / 2;
    ForEachPair([&](int group, int half) {
#pragma unroll
      for (int i = 0; i < 2; ++i)
        x.values[group][2 * half + i] *=
            mask_->Keeps(keys_[half], first_pair + 4 * group, i != 0) ? kept_ : 0;
    });
  }

 private:
  const std::optional<DropoutMask>& mask_;
  float kept_;
  uint64_t keys_[2] = {};
};

// A FusedLayer as kernels read it.
struct LayerPanels : StepPanels {
  explicit LayerPanels(const FusedLayer& layer)
      : StepPanels(layer.steps),
        weight(layer.weight),
        multiplied(layer.multiplied),
        bias(layer.bias.data<float>()),
        silu_after(layer.silu_after) {}

  // Call it before any tile is asked for, or it arrives only after those.
  __device__ uint64_t Seed() const { return mask ? mask->Seed() : 0; }

  Panel weight, multiplied;
  const float* bias;
  bool silu_after;
};

}  // namespace reel::internal
