// How attention on tensor cores divides its work.
//
// A block is one team, and owns one head of 64 consecutive rows of the batch, whichever sequences
// they belong to. So short sequences share tiles, and the grid does not depend on their lengths. It
// walks the rows that any of its own meet, a tile at a time, and masks each
// pair by sequence.
#pragma once

#include "reel/core/internal/launch.cuh"
#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/internal/mma/activations.cuh"
#include "reel/ops/internal/mma/pipeline.cuh"
#include "reel/ops/internal/mma/product.cuh"

namespace reel::internal {

// What the kernels of both passes know.
struct AttentionPanels {
  explicit AttentionPanels(const Attention& attention)
      : softmax(attention.kind == AttentionKind::kSoftmax),
        head_dim(static_cast<int>(attention.head_dim)),
        scale(static_cast<float>(attention.scale)),
        segments(attention.segments),
        q(mma::Panel::Of(attention.q)),
        k(mma::Panel::Of(attention.k)),
        v(mma::Panel::Of(attention.v)),
        out(mma::Panel::Of(attention.out)),
        log_sums(attention.log_sums) {}

  // Rows [begin, end) of this block's head.
  __device__ mma::Panel Head(const mma::Panel& panel, int begin, int end) const {
    return {panel.At(begin, static_cast<int>(blockIdx.y) * head_dim), panel.stride, end - begin,
            head_dim};
  }

  // Writes the block's rows of a result, by way of tiles that it is done with.
  template <int kTiles>
  __device__ void Store(mma::Fragment (&sums)[kTiles], const float (&factors)[2],
                        mma::Tile (&via)[kTiles], const mma::Panel& panel, int first) const {
    mma::ScaleRows(sums, factors);
#pragma unroll
    for (int i = 0; i < kTiles; ++i)
      via[i].StoreVia(sums[i].Rounded(), Head(panel, first, panel.rows).From(0, i * mma::kSide));
  }

  // The score of a pair that does not count.
  __device__ float Masked() const { return softmax ? -kInfinity<float> : mma::SiluAt::kVanishes; }

  bool softmax;
  int head_dim;
  float scale;
  SegmentsView segments;
  mma::Panel q, k, v, out;
  Matrix<float> log_sums;
};

// Which rows the rows of this block meet: keys if it owns queries, and queries if it owns keys.
class Walk {
 public:
  enum Owner : bool { kQueries, kKeys };

  __device__ Walk(SegmentsView segments, int first, Owner owner)
      : live_end_(static_cast<int>(std::min<int64_t>(first + mma::kSide, segments.live_rows()))) {
    const auto met_by = [&](int begin, int end) -> int2 {
      end = std::min(end, live_end_);
      if (begin >= end) return {0, 0};
      return owner == kQueries ? int2{static_cast<int>(segments.UpTo(begin).begin), end}
                               : int2{begin, static_cast<int>(segments.From(end - 1).end)};
    };
    by_block_ = met_by(first, first + mma::kSide);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first + mma::Fragment::Row(half);
      by_row_[half] = met_by(row, row + 1);
    }
  }

  // Where the block's live rows end.
  __device__ int live_end() const { return live_end_; }

  // For each tile of the rows that are met, the block calls `load(stage, begin, end)`, and once
  // that has arrived `compute(stage, mask)`, where mask(scores, filler) overwrites the pairs that
  // do not count. Loads that were started earlier arrive with the first. The return is a barrier.
  template <int kStages, typename Load, typename Compute>
  __device__ void Run(const Load& load, const Compute& compute) const {
    auto pipeline = mma::StartPipeline<kStages>([&](int step, int stage) {
      if (const int begin = by_block_.x + step * mma::kSide; begin < by_block_.y)
        load(stage, begin, by_block_.y);
    });
    for (int step = 0, begin = by_block_.x; begin < by_block_.y; ++step, begin += mma::kSide) {
      pipeline.Await();
      compute(pipeline.StageOf(step),
              [&](mma::Fragment& scores, float filler) { Mask(begin, scores, filler); });
      pipeline.Release();
    }
    pipeline.AwaitAll();
  }

 private:
  __device__ void Mask(int begin, mma::Fragment& scores, float filler) const {
    const auto misses_some = [&](int2 met) { return met.x > begin || met.y < begin + mma::kSide; };
    if (Ballot(misses_some(by_row_[0]) || misses_some(by_row_[1])) == 0) return;
    const auto hidden = [&](int2 met) { return ~mma::ColumnBits(met.x - begin, met.y - begin); };
    scores.Mask({hidden(by_row_[0]), hidden(by_row_[1])}, filler);
  }

  int live_end_;
  int2 by_block_;
  int2 by_row_[2];
};

constexpr int kWidestMmaHead = 2 * mma::kSide;

inline bool SuitsTensorCores(const Attention& attention) {
  return attention.head_dim % mma::Panel::kChunkCols == 0 && attention.head_dim <= kWidestMmaHead &&
         std::ranges::all_of(std::array{attention.q, attention.k, attention.v}, mma::Panel::Fits);
}

// Calls `body.operator()<tiles>()` with the number of tiles that a head spans.
template <typename Body>
void WithHeadTiles(const Attention& attention, const Body& body) {
  if (attention.head_dim <= mma::kSide) {
    body.template operator()<1>();
  } else {
    body.template operator()<2>();
  }
}

}  // namespace reel::internal
