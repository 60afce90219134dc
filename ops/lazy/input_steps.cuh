// What the two passes of a fused layer share. A block of two teams owns 64 rows. Around the product
// it works on strips of their columns, a pack to a thread, and a row's threads are neighbours.
#pragma once

#include "reel/core/internal/aligned_matrix.cuh"
#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/activations.cuh"
#include "reel/ops/internal/mma/product.cuh"
#include "reel/ops/lazy/fused_linear_kernels.h"
#include "reel/ops/norm/normalized_pack.cuh"

namespace reel::internal {

constexpr int kFusedTeams = 2;
constexpr int kFusedThreads = kFusedTeams * mma::kTeamThreads;
constexpr int kTeamsCols = kFusedTeams * mma::kSide;

template <int kCols>
struct Strip {
  static constexpr int kLanes = kCols / Pack::kSize;
  // A thread has a pack in this many rows.
  static constexpr int kTurns = mma::kSide * kLanes / kFusedThreads;

  __device__ static int Row(int turn) {
    return turn * (kFusedThreads / kLanes) + static_cast<int>(threadIdx.x) / kLanes;
  }
  __device__ static int Col() { return static_cast<int>(threadIdx.x) % kLanes * Pack::kSize; }

  // The sum over a row's threads.
  __device__ float operator()(float value) const { return LaneReduce(value, Plus(), kLanes); }
};

// Calls `body.operator()<cols>()` with the width of a strip. A normalised row must fit in one.
template <typename Body>
void WithStrip(const LayerInput& input, const Body& body) {
  if (input.norm && input.x.cols() > kTeamsCols) {
    body.template operator()<kWidestFusedNorm>();
  } else {
    body.template operator()<kTeamsCols>();
  }
}

// A LayerInput, pack by pack. Which steps there are is a branch that a whole grid takes alike.
class InputSteps {
 public:
  struct Loaded {
    AlignedMatrix::Loaded x;
    mma::Chunk factor;
  };

  struct Gradients {
    Pack dx;
    Pack dfactor;
  };

  explicit InputSteps(const LayerInput& input)
      : rows_(static_cast<int>(input.x.rows())),
        cols_(static_cast<int>(input.x.cols())),
        x_(input.x),
        factor_(input.factor),
        norm_(input.norm),
        silu_(input.silu),
        kept_(static_cast<float>(1 / (1 - input.dropout_rate))) {
    if (input.noise) mask_.emplace(*input.noise, input.dropout_rate);
  }

  __device__ int rows() const { return rows_; }
  __device__ int cols() const { return cols_; }
  __device__ bool Contains(int row, int col) const { return row < rows_ && col < cols_; }

  __device__ bool BackwardReadsX() const { return norm_ || silu_ || factor_; }

  // Beyond the edges, it gives some pack that is inside.
  __device__ Loaded Fetch(int row, int col) const {
    row = std::min(row, rows_ - 1);
    col = std::min(col, cols_ - Pack::kSize);
    Loaded loaded = {x_.Fetch(row, col)};
    if (factor_) memcpy(&loaded.factor, factor_.Fetch(row, col).halves, sizeof(loaded.factor));
    return loaded;
  }

  __device__ void Prefetch(int row, int col, int cols) const {
    if (BackwardReadsX()) x_.Prefetch(row, col, cols);
    if (factor_) factor_.Prefetch(row, col, cols);
  }

  template <typename Sum>
  __device__ Pack Forward(const Loaded& loaded, int row, int col, const Sum& sum) const {
    Pack y = x_.Widen(loaded.x);
    if (norm_) y = NormalizedPack(*norm_, y, col < cols_, sum).value();
    if (silu_) y = Pack::Generate([&](int i) { return mma::SiluAt(y[i]).value(); });
    if (factor_) y = y * Pack::Of(loaded.factor);
    return Dropped(y, row, col);
  }

  // `dy` is zero beyond the last column.
  template <typename Sum>
  __device__ Gradients Backward(const Loaded& loaded, Pack dy, int row, int col,
                                const Sum& sum) const {
    dy = Dropped(dy, row, col);
    const Pack x = x_.Widen(loaded.x);
    if (!norm_) return AfterNorm(x, loaded.factor, dy);
    const NormalizedPack normalized(*norm_, x, col < cols_, sum);
    const Gradients after = AfterNorm(normalized.value(), loaded.factor, dy);
    return {normalized.Backward(after.dx, sum), after.dfactor};
  }

 private:
  __device__ Pack Dropped(const Pack& pack, int row, int col) const {
    if (!mask_) return pack;
    const uint64_t row_key = mask_->RowKey(row);
    return Pack::Generate(
        [&](int i) { return pack[i] * (mask_->Keeps(row_key, col + i) ? kept_ : 0); });
  }

  __device__ Gradients AfterNorm(Pack x, const mma::Chunk& factor, const Pack& dy) const {
    Pack dx = factor_ ? dy * Pack::Of(factor) : dy;
    if (silu_) {
#pragma unroll
      for (int i = 0; i < Pack::kSize; ++i) {
        const mma::SiluAt silu(x[i]);
        x[i] = silu.value();
        dx[i] *= silu.slope();
      }
    }
    return {dx, dy * x};
  }

  int rows_;
  int cols_;
  AlignedMatrix x_;
  AlignedMatrix factor_;
  std::optional<NormWeights> norm_;
  bool silu_;
  std::optional<DropoutMask> mask_;
  float kept_;
};

}  // namespace reel::internal
