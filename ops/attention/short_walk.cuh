// How attention's short kernels divide their work.
//
// A block is one team, and owns one head of 64 consecutive rows of the batch, whichever sequences
// they belong to. So short sequences share tiles, and the grid does not depend on their lengths. It
// walks the rows that any of its own meet, a tile at a time, and masks each pair by sequence.
#pragma once

#include "reel/core/internal/launch.cuh"
#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/attention/pair_tile.cuh"
#include "reel/ops/attention/row_sums.cuh"
#include "reel/ops/internal/mma/activations.cuh"
#include "reel/ops/internal/mma/pipeline.cuh"
#include "reel/ops/internal/mma/product.cuh"

namespace reel::internal {

// What the kernels of both passes know.
struct AttentionPanels : AttentionView<HalfPanel, int> {
  using AttentionView::AttentionView;

  template <bool kExtras>
  __device__ Sight SightWith() const {
    return kExtras ? sight : sight.WithoutTargets();
  }

  // This block's head, from row `first` on.
  __device__ Panel Head(const Panel& panel, int first) const {
    return {panel.At(first, static_cast<int>(blockIdx.y) * head_dim), panel.stride,
            panel.rows - first, head_dim};
  }

  // Tile `i` of that, in a panel that may be absent.
  __device__ Panel AnyTile(const Panel& panel, int first, int i) const {
    return panel ? Head(panel, first).From(0, i * kSide) : Panel();
  }

  // Writes the block's rows of a result, by way of tiles that it is done with.
  template <typename T, int kTiles>
  __device__ void Store(RowSums<T, kTiles>& result, float2 factors, Tile (&via)[kTiles],
                        const Panel& panel, int first, const Panel& slopes = {}) const {
    ScaleRows(result.sums,
              {factors.x * result.rounder.unit(0), factors.y * result.rounder.unit(1)});
#pragma unroll
    for (int i = 0; i < kTiles; ++i)
      via[i].StoreVia(result.sums[i].template Rounded<T>(), Head(panel, first).From(0, i * kSide),
                      AnyTile(slopes, first, i));
  }
};

// The tiles that the rows of this block meet, from its own outwards: earlier ones if it owns
// queries, and later ones if it owns keys.
class Walk {
 public:
  // Start loading the first tile before this, which waits for memory.
  __device__ Walk(const Sight& sight, int rows, int first, Role role)
      : sight_(sight), rows_(rows), role_(role) {
    const int outermost = role == kQuery ? first : first + kSide - 1;
    const int own[] = {first + Fragment::Row(0), first + Fragment::Row(1)};
    const auto [edge, upper, lower] =
        sight.segments().SequencesOf(rows, {outermost, own[0], own[1]});
    if (edge.size() > 0) {
      // The edge's sequence leads furthest. No row meets the targets outside its own tile.
      const auto first_target = static_cast<int>(sight.FirstTarget(outermost, edge));
      const auto beyond =
          static_cast<int>(role == kQuery ? first - edge.begin : edge.end - (outermost + 1));
      const int tiles = (beyond + kSide - 1) / kSide;
      if (sight.has_targets() && first_target <= first)
        skipped_ = role == kQuery ? (first - first_target) / kSide : tiles;
      steps_ += tiles - skipped_;
    }
    mask_ = {first,
             {sight.Of(role, own[0], upper), sight.Of(role, own[1], lower)},
             sight.has_targets() || sight.has_scattered()};
  }

  __device__ const RowMask& mask() const { return mask_; }

  // For each tile but the first, the block calls `load(stage, first row)`. Once a tile has arrived
  // it calls `compute(stage, tile)`. The return is a barrier.
  template <int kStages, typename Load, typename Compute>
  __device__ void Run(const Load& load, const Compute& compute) const {
    auto pipeline = StartPipeline<kStages>([&](int step, int stage) {
      if (step > 0 && step < steps_) load(stage, FirstMet(step));
    });
    for (int step = 0; step < steps_; ++step, pipeline.Release()) {
      const uint64_t unseen = role_ == kQuery ? sight_.ScatteredFrom(FirstMet(step)) : 0;
      compute(pipeline.Await(), PairTile(mask_, role_, FirstMet(step), rows_, unseen));
    }
  }

 private:
  __device__ int FirstMet(int step) const {
    return mask_.first + (step > 0 ? step + skipped_ : 0) * (role_ == kQuery ? -kSide : kSide);
  }

  Sight sight_;
  int rows_;
  Role role_;
  int steps_ = 1;
  // The tiles that the walk leaves out after its own.
  int skipped_ = 0;
  RowMask mask_;
};

static_assert(kMaxHeadDim == kMostRowTiles * kSide);

// Calls `body.operator()<T, tiles, extras>()` with the type of the values, the number of tiles that
// a head spans, and whether the kernel provides for a bias, dropout and targets. Only the commonest
// shapes have an instance without them.
template <typename Body>
void WithVariant(const Attention& attention, const Body& body) {
  WithHalfType(attention.q, [&]<typename T>() {
    WithRowTiles(attention.head_dim, [&]<int kTiles>() {
      constexpr bool kAlwaysExtras = std::is_same_v<T, Float16> || kTiles == kMostRowTiles;
      if (attention.bias.defined() || attention.dropout > 0 || attention.num_targets.defined() ||
          attention.scattered.defined()) {
        body.template operator()<T, kTiles, true>();
      } else {
        body.template operator()<T, kTiles, kAlwaysExtras>();
      }
    });
  });
}

}  // namespace reel::internal
