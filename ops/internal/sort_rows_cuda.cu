// A stable sort of row numbers by id.
//
// Where ids and rows are few, a device-wide radix sort would spend its time on launches. So a block
// sorts a tile of rows and counts how many come before each id, a second launch adds the counts up
// over the tiles, and a third moves each row to its place. All three are bound by latency.
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_radix_sort.cuh>

#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/scatter.h"

namespace reel::internal {
namespace {

constexpr int kSortThreads = 512;
constexpr int kRowsPerThread = 8;
constexpr int kTileIds = kSortThreads * kRowsPerThread;
// There is a count for each tile and id.
constexpr int64_t kMostTiledRows = 1 << 20;
constexpr int64_t kMostTiledIds = 1 << 14;

struct Sorting {
  Sorting(const ScatterTarget& target, const SortedRows& sorted)
      : given(target.ids.data<int32_t>()),
        count(static_cast<int>(target.ids.size())),
        nowhere(static_cast<int>(target.table.tensor.rows())),
        id_bits(static_cast<int>(std::bit_width(static_cast<uint32_t>(nowhere)))),
        rows(sorted.rows.data<int32_t>()),
        ids(sorted.ids.data<int32_t>()),
        starts(sorted.starts.data<int32_t>()) {}

  __device__ int32_t IdOf(int row) const {
    const int32_t id = row < count ? given[row] : -1;
    return id >= 0 && id < nowhere ? id : nowhere;
  }

  const int32_t* given;
  int count;
  int nowhere;
  int id_bits;
  int32_t* rows;
  int32_t* ids;
  int32_t* starts;
};

// Each matrix has a row for each tile.
struct TiledSort {
  Sorting sorting;
  // An entry is an id above a row's place in its tile.
  Matrix<int32_t> entries;
  // These two are indexed by id. How many of a tile's entries have a lower one:
  Matrix<int32_t> below;
  // An entry's rank among all that have its id, less its rank in its tile:
  Matrix<int32_t> shifts;
};

struct TileSorter : TiledSort {
  __device__ void operator()() const {
    using Sort = cub::BlockRadixSort<uint32_t, kSortThreads, kRowsPerThread>;
    constexpr int kPlaceBits = std::countr_zero(unsigned{kTileIds});
    __shared__ union {
      Sort::TempStorage scratch;
      int32_t ids[kTileIds];
    } shared;

    uint32_t mine[kRowsPerThread];
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      const int place = threadIdx.x * kRowsPerThread + i;
      mine[i] = sorting.IdOf(blockIdx.x * kTileIds + place) * kTileIds + place;
    }
    Sort(shared.scratch).SortBlockedToStriped(mine, kPlaceBits, kPlaceBits + sorting.id_bits);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      const int rank = i * kSortThreads + threadIdx.x;
      entries[blockIdx.x][rank] = mine[i];
      shared.ids[rank] = mine[i] / kTileIds;
    }
    __syncthreads();

    const auto id_of = [](int round) {
      return round * kSortThreads + static_cast<int>(threadIdx.x);
    };
    const auto count_below = [&](int round) {
      int count = 0;
#pragma unroll
      for (int step = kTileIds / 2; step > 0; step /= 2)
        count += shared.ids[count + step - 1] < id_of(round) ? step : 0;
      return count + (shared.ids[count] < id_of(round) ? 1 : 0);
    };
    ForEachLoaded<5>(0, CeilDiv(sorting.nowhere + 2, kSortThreads), count_below,
                     [&](int round, int count) {
                       if (id_of(round) < sorting.nowhere + 2)
                         below[blockIdx.x][id_of(round)] = count;
                     });
  }
};

struct TileCounter : TiledSort {
  __device__ void operator()() const {
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id > sorting.nowhere) return;
    int lower = 0;
    int same = 0;
    const auto range_in = [&](int tile) { return int2{below[tile][id], below[tile][id + 1]}; };
    ForEachLoaded<16>(0, static_cast<int>(below.rows), range_in, [&](int tile, int2 range) {
      shifts[tile][id] = same - range.x;
      lower += range.x;
      same += range.y - range.x;
    });
    sorting.starts[id] = lower;
  }
};

// The rows that pad the last tile go nowhere, and so stay beyond all others.
struct TileMerger : TiledSort {
  __device__ void operator()() const {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= sorting.count) return;
    const int tile = index / kTileIds;
    const int rank = index % kTileIds;
    const int32_t entry = entries[tile][rank];
    const int id = entry / kTileIds;
    const int place = sorting.starts[id] + shifts[tile][id] + rank;
    sorting.rows[place] = tile * kTileIds + entry % kTileIds;
    sorting.ids[place] = id;
  }
};

void SortByTiles(CudaContext& context, const Sorting& sorting, const Tensor& like) {
  // Ids are few, and small blocks spread them over the GPU.
  constexpr int kCountThreads = 64;
  const int64_t tiles = CeilDiv(sorting.count, kTileIds);
  const int64_t ids = sorting.nowhere + 2;
  const Tensor entries = like.EmptyLike({tiles, kTileIds}, DType::kI32);
  const Tensor below = like.EmptyLike({tiles, ids}, DType::kI32);
  const Tensor shifts = below.EmptyLike();
  const TiledSort sort = {.sorting = sorting,
                          .entries = Matrix<int32_t>(entries),
                          .below = Matrix<int32_t>(below),
                          .shifts = Matrix<int32_t>(shifts)};
  ForEachBlock<kSortThreads>(context, {tiles, 1, kSortThreads}, TileSorter{sort});
  ForEachBlock(context, {CeilDiv(ids, kCountThreads), 1, kCountThreads}, TileCounter{sort});
  ForEachBlock(context, {.x = CeilDiv(sorting.count, kBlockThreads)}, TileMerger{sort});
}

void SortWhole(CudaContext& context, const Sorting& sorting, const Tensor& like) {
  const Tensor unsorted = like.EmptyLike({2, sorting.count}, DType::kI32);
  auto* ids = unsorted.data<int32_t>();
  auto* rows = ids + sorting.count;
  ForEachIndex(context, sorting.count, [=] __device__(int64_t row) {
    ids[row] = sorting.IdOf(static_cast<int>(row));
    rows[row] = static_cast<int32_t>(row);
  });
  size_t scratch_bytes = 0;
  const auto sort = [&](void* scratch) {
    Check(cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, ids, sorting.ids, rows,
                                          sorting.rows, sorting.count, 0, sorting.id_bits,
                                          context.stream()),
          "a sort");
  };
  sort(nullptr);  // only reports the scratch that it needs
  sort(like.EmptyLike({static_cast<int64_t>(scratch_bytes)}, DType::kU8).raw());
  ForEachIndex(context, sorting.nowhere + int64_t{1}, [=] __device__(int64_t id) {
    sorting.starts[id] = CountBelow(sorting.ids, sorting.count, static_cast<int32_t>(id));
  });
}

}  // namespace

SortedRows SortRows(CudaContext& context, const ScatterTarget& target) {
  SortedRows sorted(target.ids, target.table.tensor.rows());
  const Sorting sorting(target, sorted);
  const bool are_few = sorting.count <= kMostTiledRows && sorting.nowhere <= kMostTiledIds;
  (are_few ? SortByTiles : SortWhole)(context, sorting, target.ids);
  return sorted;
}

}  // namespace reel::internal
