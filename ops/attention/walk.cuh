// How attention on tensor cores divides its work.
//
// A block is one team, and owns one head of 64 consecutive rows of the batch, whichever sequences
// they belong to. So short sequences share tiles, and the grid does not depend on their lengths. It
// walks the rows that any of its own meet, a tile at a time, and masks each pair by sequence.
#pragma once

#include "reel/core/internal/launch.cuh"
#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/attention/bias_mma.cuh"
#include "reel/ops/internal/mma/activations.cuh"
#include "reel/ops/internal/mma/pipeline.cuh"
#include "reel/ops/internal/mma/product.cuh"

namespace reel::internal {

// What the kernels of both passes know.
struct AttentionPanels : AttentionView<Panel, int> {
  using AttentionView::AttentionView;

  // This block's head, from row `first` on.
  __device__ Panel Head(const Panel& panel, int first) const {
    return {panel.At(first, static_cast<int>(blockIdx.y) * head_dim), panel.stride,
            panel.rows - first, head_dim};
  }

  // Writes the block's rows of a result, by way of tiles that it is done with.
  template <int kTiles>
  __device__ void Store(Fragment (&sums)[kTiles], const float (&factors)[2], Tile (&via)[kTiles],
                        const Panel& panel, int first) const {
    ScaleRows(sums, factors);
#pragma unroll
    for (int i = 0; i < kTiles; ++i)
      via[i].StoreVia(sums[i].Rounded(), Head(panel, first).From(0, i * kSide));
  }

  // The score of a pair that does not count.
  __device__ float Masked() const { return softmax ? -kInfinity<float> : SiluAt::kVanishes; }
};

// The tiles that the rows of this block meet, from its own outwards: earlier ones if it owns
// queries, and later ones if it owns keys.
class Walk {
 public:
  enum Owner : bool { kQueries, kKeys };
  static constexpr int kStages = 2;

  // Start loading the first tile before this, which waits for memory.
  __device__ Walk(SegmentsView segments, int rows, int first, Owner owner)
      : rows_(rows), first_(first), stride_(owner == kQueries ? -kSide : kSide) {
    const int outermost = owner == kQueries ? first : first + kSide - 1;
    const auto [edge, upper, lower] =
        segments.SequencesOf(rows, {outermost, first + Fragment::Row(0), first + Fragment::Row(1)});
    const auto met_by = [&](int row, RowRange sequence) -> int2 {
      if (sequence.size() == 0) return {row, row};
      return owner == kQueries ? int2{static_cast<int>(sequence.begin), row + 1}
                               : int2{row, static_cast<int>(sequence.end)};
    };
    const int2 by_edge = met_by(outermost, edge);
    const int beyond = owner == kQueries ? first - by_edge.x : by_edge.y - (outermost + 1);
    steps_ = 1 + (beyond + kSide - 1) / kSide;
    by_row_[0] = met_by(first + Fragment::Row(0), upper);
    by_row_[1] = met_by(first + Fragment::Row(1), lower);
  }

  __device__ bool IsLive(int half) const { return by_row_[half].x < by_row_[half].y; }

  // For each tile but the first, the block calls `load(stage, first row)`. Once a tile has arrived
  // it calls `compute(stage, tile, mask)`, where mask(scores, filler) overwrites the pairs that do
  // not count. The return is a barrier.
  template <typename Load, typename Compute>
  __device__ void Run(const Load& load, const Compute& compute) const {
    auto pipeline = StartPipeline<kStages>([&](int step, int stage) {
      if (step > 0 && step < steps_) load(stage, first_ + step * stride_);
    });
    for (int step = 0; step < steps_; ++step, pipeline.Release()) {
      const int begin = first_ + step * stride_;
      compute(pipeline.Await(), PairTile{stride_ < 0, first_, begin, rows_},
              [&](Fragment& scores, float filler) { Mask(begin, scores, filler); });
    }
  }

 private:
  __device__ void Mask(int begin, Fragment& scores, float filler) const {
    const auto misses_some = [&](int2 met) { return met.x > begin || met.y < begin + kSide; };
    if (Ballot(misses_some(by_row_[0]) || misses_some(by_row_[1])) == 0) return;
    const auto hidden = [&](int2 met) { return ~ColumnBits(met.x - begin, met.y - begin); };
    scores.Mask({hidden(by_row_[0]), hidden(by_row_[1])}, filler);
  }

  int rows_;
  int first_;
  int stride_;
  int steps_;
  int2 by_row_[2];
};

static_assert(kWidestMmaHead == 2 * kSide);

inline bool SuitsTensorCores(const Attention& attention) {
  return attention.head_dim % Panel::kChunkCols == 0 && attention.head_dim <= kWidestMmaHead &&
         std::ranges::all_of(std::array{attention.q, attention.k, attention.v}, Panel::Fits);
}

// Calls `body.operator()<tiles, extras>()` with the number of tiles that a head spans, and
// whether there is a bias or dropout.
template <typename Body>
void WithVariant(const Attention& attention, const Body& body) {
  const bool extras = attention.bias.defined() || attention.dropout > 0;
  if (attention.head_dim <= kSide) {
    extras ? body.template operator()<1, true>() : body.template operator()<1, false>();
  } else {
    extras ? body.template operator()<2, true>() : body.template operator()<2, false>();
  }
}

}  // namespace reel::internal
