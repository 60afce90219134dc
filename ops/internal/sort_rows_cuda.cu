// A stable sort of row numbers by id.
//
// Where ids and rows are few, a device-wide radix sort would spend its time on launches. So a block
// sorts a tile of rows and counts how many come before each id, a second launch adds the counts up
// over the tiles, and a third moves each row to its place. All three are bound by latency, and
// serve every target at once.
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

// The arguments of one target's sort.
struct Sorting {
  Sorting() = default;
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

  const int32_t* given = nullptr;
  int count = 0;
  int nowhere = 0;
  int id_bits = 0;
  int32_t* rows = nullptr;
  int32_t* ids = nullptr;
  int32_t* starts = nullptr;
};

// Blocks along y take the targets. An entry is an id above a row's place in its tile.
struct TiledSort {
  __device__ int32_t* Entries(int tile) const { return entries + Slot(tile) * kTileIds; }
  // These two are indexed by id. How many of a tile's entries have a lower one:
  __device__ int32_t* Below(int tile) const { return below + Slot(tile) * id_stride; }
  // An entry's rank among all that have its id, less its rank in its tile:
  __device__ int32_t* Shifts(int tile) const { return shifts + Slot(tile) * id_stride; }

  __device__ int Slot(int tile) const { return blockIdx.y * tiles + tile; }

  Sorting sortings[kMostScatterTargets];
  int tiles = 0;
  int id_stride = 0;
  int32_t* entries = nullptr;
  int32_t* below = nullptr;
  int32_t* shifts = nullptr;
};

struct TileSorter : TiledSort {
  __device__ void operator()() const {
    using Sort = cub::BlockRadixSort<uint32_t, kSortThreads, kRowsPerThread>;
    constexpr int kPlaceBits = std::countr_zero(unsigned{kTileIds});
    __shared__ union {
      Sort::TempStorage scratch;
      int32_t ids[kTileIds];
    } shared;

    const Sorting& sorting = sortings[blockIdx.y];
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
      Entries(blockIdx.x)[rank] = mine[i];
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
                         Below(blockIdx.x)[id_of(round)] = count;
                     });
  }
};

struct TileCounter : TiledSort {
  __device__ void operator()() const {
    const Sorting& sorting = sortings[blockIdx.y];
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id > sorting.nowhere) return;
    int lower = 0;
    int same = 0;
    const auto range_in = [&](int tile) { return int2{Below(tile)[id], Below(tile)[id + 1]}; };
    ForEachLoaded<16>(0, tiles, range_in, [&](int tile, int2 range) {
      Shifts(tile)[id] = same - range.x;
      lower += range.x;
      same += range.y - range.x;
    });
    sorting.starts[id] = lower;
  }
};

// The rows that pad the last tile go nowhere, and so stay beyond all others.
struct TileMerger : TiledSort {
  __device__ void operator()() const {
    const Sorting& sorting = sortings[blockIdx.y];
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= sorting.count) return;
    const int tile = index / kTileIds;
    const int rank = index % kTileIds;
    const int32_t entry = Entries(tile)[rank];
    const int id = entry / kTileIds;
    const int place = sorting.starts[id] + Shifts(tile)[id] + rank;
    sorting.rows[place] = tile * kTileIds + entry % kTileIds;
    sorting.ids[place] = id;
  }
};

void SortByTiles(CudaContext& context, std::span<const Sorting> sortings, const Tensor& like) {
  // Ids are few, and small blocks spread them over the GPU.
  constexpr int kCountThreads = 64;
  const int64_t count = sortings[0].count;
  const int64_t targets = std::ssize(sortings);
  const int64_t tiles = CeilDiv(count, kTileIds);
  const int64_t ids = std::ranges::max(sortings, {}, &Sorting::nowhere).nowhere + 2;
  const Tensor entries = like.EmptyLike({targets, tiles, kTileIds}, DType::kI32);
  const Tensor below = like.EmptyLike({targets, tiles, ids}, DType::kI32);
  const Tensor shifts = below.EmptyLike();
  TiledSort sort = {.tiles = static_cast<int>(tiles),
                    .id_stride = static_cast<int>(ids),
                    .entries = entries.data<int32_t>(),
                    .below = below.data<int32_t>(),
                    .shifts = shifts.data<int32_t>()};
  std::ranges::copy(sortings, sort.sortings);
  ForEachBlock<kSortThreads>(context, {tiles, targets, kSortThreads}, TileSorter{sort});
  ForEachBlock(context, {CeilDiv(ids, kCountThreads), targets, kCountThreads}, TileCounter{sort});
  ForEachBlock(context, {CeilDiv(count, kBlockThreads), targets}, TileMerger{sort});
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

std::vector<SortedRows> SortRows(CudaContext& context, std::span<const ScatterTarget> targets) {
  std::vector<SortedRows> orders;
  std::vector<Sorting> tiled;
  for (const ScatterTarget& target : targets) {
    const Sorting sorting(target, orders.emplace_back(target.ids, target.table.tensor.rows()));
    if (sorting.count <= kMostTiledRows && sorting.nowhere <= kMostTiledIds) {
      tiled.push_back(sorting);
    } else {
      SortWhole(context, sorting, target.ids);
    }
  }
  if (!tiled.empty()) SortByTiles(context, tiled, targets[0].ids);
  return orders;
}

}  // namespace reel::internal
