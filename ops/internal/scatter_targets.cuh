// What the two kernels of ScatterRows share.
//
// The rows are cut into tiles of equal length, so that a popular id makes no block wait. The rows
// of a tile that have one id form a run. The first kernel sums the runs. Where a run may not be all
// of its id, its sum is a piece, and the second kernel adds up each id's pieces in a fixed order.
#pragma once

#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/fragment.cuh"
#include "reel/ops/internal/scatter.h"

namespace reel::internal::scatter {

constexpr int kTileRows = 256;

// Whether the rows of a matrix are whole, aligned vectors.
inline bool IsAligned(const Tensor& matrix) {
  return FloatMatrix(matrix).HasAlignedRows() &&
         Extent(matrix).cols * SizeOf(matrix.dtype()) % kVectorBytes == 0;
}

// The number of a mask's lowest or highest set bit, or -1 if there is none.
__device__ inline int LowestBit(unsigned mask) { return __ffs(static_cast<int>(mask)) - 1; }
__device__ inline int HighestBit(unsigned mask) { return 31 - __clz(static_cast<int>(mask)); }

// The sums of some neighbouring columns.
template <int kCount>
using Sums = Vector<float, kCount>;

template <typename T, int kCount>
__device__ void operator+=(Sums<kCount>& sums, const Vector<T, kCount>& terms) {
  sums = Sums<kCount>::Generate([&](int i) { return sums[i] + terms[i]; });
}

// Where whole sums go, scaled.
class Table {
 public:
  // One that is not there.
  Table() = default;
  Table(const Gradient::Destination& destination, double scale)
      : values_(destination.tensor),
        takes_vectors_(destination.tensor.dtype() == DType::kF32 &&
                       Sums<4>::Fits(destination.tensor)),
        vectors_(takes_vectors_ ? destination.tensor : Tensor()),
        ids_(static_cast<int>(destination.tensor.rows())),
        scale_(static_cast<float>(scale)),
        add_(destination.add) {}

  // Also the id of the rows that go nowhere.
  __host__ __device__ int ids() const { return ids_; }
  __device__ bool adds() const { return add_; }

  // Whether to deliver is just to store in `vectors()`.
  __device__ bool is_plain() const { return takes_vectors_ && !add_ && scale_ == 1; }
  __device__ const Matrix<float>& vectors() const { return vectors_; }

  // The sums of `id` from `col` on. No other thread may deliver them in this launch.
  template <int kCount>
  __device__ void Deliver(int id, int64_t col, const Sums<kCount>& sums) const {
    const auto scaled = Sums<kCount>::Generate([&](int i) { return scale_ * sums[i]; });
    if (takes_vectors_) {
      float* address = vectors_[id] + col;
      if (!add_) {
        scaled.Store(address, Reuse::kLikely);
        return;
      }
#if __CUDA_ARCH__ >= 900
      using Floats = std::conditional_t<kCount == 4, float4, float2>;
      atomicAdd(reinterpret_cast<Floats*>(address), std::bit_cast<Floats>(scaled));
      return;
#endif
    }
    DeliverSingly(id, col, scaled);
  }

 private:
  template <int kCount>
  __device__ __noinline__ void DeliverSingly(int id, int64_t col, Sums<kCount> sums) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (col + i < values_.cols) values_.StoreOrAddOne(id, col + i, sums[i], add_);
    }
  }

  FloatMatrix values_{Tensor()};
  bool takes_vectors_ = false;
  Matrix<float> vectors_{Tensor()};
  int ids_ = 0;
  float scale_ = 1;
  bool add_ = false;
};

// The target in whose order the tiles take the rows. Only a run at either end of a tile can be a
// piece.
struct SortedTarget {
  __host__ __device__ explicit operator bool() const { return table.ids() > 0; }

  // The piece of a run that came into a tile, and that of one which only goes out of it.
  __device__ float* Incoming(unsigned tile) const { return pieces[2 * tile]; }
  __device__ float* Outgoing(unsigned tile) const { return pieces[2 * tile + 1]; }

  Table table;
  // As in SortedRows.
  const int32_t* rows = nullptr;
  const int32_t* ids = nullptr;
  const int32_t* starts = nullptr;
  Matrix<float> pieces{Tensor()};
};

// Where the sum of a run is: in a piece, or if it has only one row, there. Both are aligned, which
// leaves a bit of the address to say which.
class Source {
 public:
  Source() = default;
  __device__ Source(const void* address, bool is_row)
      : bits_(static_cast<const char*>(address) + (is_row ? 1 : 0)) {}

  __device__ bool is_row() const { return reinterpret_cast<uintptr_t>(bits_) % 2 != 0; }

  // The 16 bytes at `offset`.
  __device__ uint4 Load(unsigned offset) const {
    const char* address = bits_ - (is_row() ? 1 : 0) + offset;
    __builtin_assume(__isGlobal(address) != 0);
    return *reinterpret_cast<const uint4*>(address);
  }

 private:
  const char* bits_;
};

// A target whose ids come in any order. Any tile may have a run of any id, and an index says which
// do, and where the sums are.
struct IndexedTarget {
  // A block marks the ids of its tile in shared memory.
  static constexpr int kMostIds = 1 << 14;

  __host__ __device__ explicit operator bool() const { return table.ids() > 0; }

  // The row of `pieces` for a run of `id`. No other run of its tile has the same `slot`.
  __device__ int Piece(unsigned tile, unsigned id, unsigned slot) const {
    return static_cast<int>(tile * tile_pieces + (tile_pieces == table.ids() ? id : slot));
  }

  __device__ Source& SourceOf(unsigned id, unsigned tile) const {
    return reinterpret_cast<Source*>(sources[id])[tile];
  }

  Table table;
  // As in ScatterTarget.
  const int32_t* ids = nullptr;
  // Bit id % 8 of present[id / 8][tile] says whether the tile has a run of the id. Only then is
  // sources[id][tile] set.
  Matrix<uint8_t> present{Tensor()};
  Matrix<int64_t> sources{Tensor()};
  Matrix<float> pieces{Tensor()};
  // The rows of `pieces` that each tile has.
  int tile_pieces = 0;
};

// There may be either target, or both.
struct Targets {
  SortedTarget sorted;
  IndexedTarget indexed;
  int tiles = 0;
};

}  // namespace reel::internal::scatter
