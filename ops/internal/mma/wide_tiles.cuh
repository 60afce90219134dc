// How a wide product is divided, and what its block keeps; wide_product.cuh has the pipeline.
//
// A tile has up to 136 rows and 256 outputs. The product is computed transposed, so that the rows
// are the dimension that wgmma takes in steps of 8. A tile can then have as many rows as divide the
// work evenly among the multiprocessors. Two blocks form a cluster, take two tiles that lie one
// above the other, and share each load of weights.
#pragma once

#include "reel/ops/internal/mma/row_share.cuh"
#include "reel/ops/internal/mma/tma.cuh"
#include "reel/ops/internal/mma/wgmma.cuh"

namespace reel::internal {

constexpr int kWideRows = LongFragment::kCols;
constexpr int kWideCols = 4 * kSide;
// The outputs of a warpgroup.
constexpr int kWideHalf = kWideCols / 2;

using WideShare = RowShare<2>;

// One row of a tile's result. An odd number of chunks spreads a column over all banks.
struct alignas(kVectorBytes) WideRow {
  BFloat16 values[kWideCols];
  // What a multiplying thread may leave for the finishing ones: a bit for each value.
  int64_t marks[kWideCols / kSide];
  Chunk padding;
};

struct WideShared {
  static constexpr int kStages = 3;
  // Swizzled as a Tile is.
  using Rows = Chunk[kWideRows][Tile::kRowChunks];

  Tile weights[kStages][2][2];
  alignas(sizeof(Tile) / 8) Rows rows[kStages];
  WideRow sums[kWideRows];
  Ring<kStages> loads;
  Ring<1> results;
};

static_assert(sizeof(WideShared) <= kHopperSharedBytes);

// Of a tile, or for a warpgroup of its half.
struct WideCorner {
  int row;
  int col;
};

// Which tiles each block takes.
template <int kTileRows, int kTileCols>
class WideTiles {
 public:
  WideTiles(int rows, int cols, int multiprocessors)
      : strips_(static_cast<int>(CeilDiv(cols, kTileCols))),
        clusters_(multiprocessors / 2),
        across_(cols <= rows) {
    // The tiles get shorter until the last round is full.
    const int64_t pairs = RoundUp(CeilDiv(rows, 2 * kTileRows) * strips_, clusters_) / strips_;
    height_ = static_cast<int>(CeilDiv(rows, 2 * pairs));
    pairs_ = static_cast<int>(CeilDiv(rows, 2 * height_));
    clusters_ = static_cast<int>(std::min<int64_t>(clusters_, pairs_ * strips_));
  }

  int blocks() const { return 2 * clusters_; }
  __host__ __device__ int height() const { return height_; }

  // These ask about the tile that this block takes after it is `done` with so many.
  __device__ bool Has(unsigned done) const { return Turn(done) < pairs_ * strips_; }
  __device__ WideCorner CornerOf(unsigned done) const {
    // The tiles that run together go through the smaller matrix, which stays in L2.
    const unsigned turn = Turn(done);
    return across_ ? Corner(turn / strips_, turn % strips_) : Corner(turn % pairs_, turn / pairs_);
  }

 private:
  __device__ unsigned Turn(unsigned round) const { return blockIdx.x / 2 + round * clusters_; }
  __device__ WideCorner Corner(unsigned pair, unsigned strip) const {
    return {static_cast<int>(2 * pair + blockIdx.x % 2) * height_,
            static_cast<int>(strip) * kTileCols};
  }

  unsigned strips_;
  unsigned pairs_ = 0;
  int clusters_;
  int height_ = 0;
  bool across_;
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
