#pragma once

#include "reel/ops/internal/mma/tile.cuh"

namespace reel::internal {

// A thread's chunks of a stretch of one row, which up to a warp of neighbouring threads share.
//
// All threads of a warp take part, and compute on zeros where the row has ended. Only loads and
// stores ask, since a branch around each chunk would leave a warp too little to do at once.
template <int kCount>
class RowShare {
 public:
  using Chunks = std::array<Chunk, kCount>;

  struct Values {
    __device__ explicit Values(const Chunks& chunks) {
      ForEach([&](int i) { packs[i] = Pack::Of(chunks[i]); });
    }

    // Calls `visit(value, chunk, place in it)`.
    template <typename Visit>
    __device__ void Update(const Visit& visit) {
      ForEach([&](int i) {
#pragma unroll
        for (int j = 0; j < Pack::kSize; ++j) visit(packs[i][j], i, j);
      });
    }

    __device__ Chunks Rounded() const {
      Chunks chunks;
      ForEach([&](int i) { chunks[i] = packs[i].template As<BFloat16>(); });
      return chunks;
    }

    __device__ const Pack& operator[](int i) const { return packs[i]; }

    Pack packs[kCount];
  };

  template <typename Visit>
  __device__ static void ForEach(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) visit(i);
  }

  // Of columns [begin, end), among a power of two of `lanes`.
  __device__ RowShare(int lanes, int row, int begin, int end)
      : lanes_(lanes), row_(row), begin_(begin), end_(end) {}

  __device__ int row() const { return row_; }
  __device__ int begin() const { return begin_; }
  __device__ bool leads() const { return Offset(0) == 0 && Has(0); }
  // Of chunk `i` in the stretch, and in the row.
  __device__ int Offset(int i) const {
    return ((static_cast<int>(threadIdx.x) & (lanes_ - 1)) + i * lanes_) * Pack::kSize;
  }
  __device__ int Col(int i) const { return begin_ + Offset(i); }
  __device__ bool Has(int i) const { return Col(i) < end_; }

  // From a copy of the stretch alone.
  __device__ Chunks Load(const BFloat16* stretch) const { return LoadFrom(stretch + Offset(0)); }
  __device__ Chunks Load(const Panel& panel, Reuse reuse = Reuse::kLikely) const {
    return panel ? LoadFrom(panel.At(row_, Col(0)), reuse) : Chunks{};
  }

  // Brings what Load will want as far as L2.
  __device__ void Prefetch(const Panel& panel) const {
    ForEach([&](int i) {
      if (panel && Has(i)) PrefetchToL2(panel.At(row_, Col(i)));
    });
  }

  __device__ void Store(const Panel& panel, const Chunks& chunks,
                        Reuse reuse = Reuse::kLikely) const {
    BFloat16* first = panel.At(row_, Col(0));
    ForEach([&](int i) {
      if (Has(i)) chunks[i].Store(first + i * lanes_ * Pack::kSize, reuse);
    });
  }
  __device__ void Store(const Panel& panel, const Values& values,
                        Reuse reuse = Reuse::kLikely) const {
    Store(panel, values.Rounded(), reuse);
  }

  // Of `term(chunk)` over the whole stretch.
  template <typename Term>
  __device__ float Sum(const Term& term) const {
    float sum = 0;
    ForEach([&](int i) { sum += term(i); });
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      if (distance < lanes_) sum += __shfl_xor_sync(kWholeWarp, sum, distance);
    }
    return sum;
  }

 private:
  __device__ Chunks LoadFrom(const BFloat16* first, Reuse reuse = Reuse::kLikely) const {
    Chunks chunks = {};
    ForEach([&](int i) {
      if (Has(i)) chunks[i] = Chunk::Load(first + i * lanes_ * Pack::kSize, reuse);
    });
    return chunks;
  }

  int lanes_;
  int row_;
  int begin_;
  int end_;
};

}  // namespace reel::internal
