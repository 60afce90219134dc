// The second kernel of ScatterRows, which adds up the pieces of each id, and clears the rows of the
// ids that have none.
//
// A task is an id of the indexed target, or the run of the sorted one that goes out of a tile. Each
// warp of a block lists the sources of one task. The threads along x then take four columns each,
// and those along y take different tasks, or turns at one that has many sources. A block's tasks
// lie far apart, because neighbours tend to have equally much to do. Bound by latency: listing
// takes two loads in a row, and a third brings the pieces.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "reel/ops/internal/scatter_targets.cuh"

namespace reel::internal::scatter {

constexpr int kPieceCols = 4;

template <typename T>
class PieceSummer {
 public:
  PieceSummer(const Tensor& rows, const Targets& targets)
      : targets_(targets),
        cols_(rows.cols()),
        sorted_tasks_(targets.sorted
                          ? std::max<int64_t>(targets.tiles - 1,
                                              CeilDiv(targets.sorted.table.ids(), kWarpSize))
                          : 0) {}

  Grid grid() const {
    const dim3 threads =
        ThreadsAcross(std::max<int64_t>(CeilDiv(cols_, kPieceCols), kWarpSize), kMostAcross);
    return {.x = CeilDiv(sorted_tasks_ + targets_.indexed.table.ids(), kTasks),
            .y = CeilDiv(cols_, int64_t{threads.x} * kPieceCols),
            .threads = threads};
  }

  __device__ void operator()() const {
    __shared__ Task tasks[kTasks];
    List(0, tasks[Warp()]);
    __syncthreads();
    const unsigned col = (blockIdx.y * blockDim.x + threadIdx.x) * kPieceCols;
    const unsigned large = Ballot(Lane() < kTasks && IsLarge(tasks[Lane()]));
#pragma unroll 1
    for (unsigned i = threadIdx.y; i < kTasks && col < cols_; i += blockDim.y) {
      const Task& task = tasks[i];
      const Table& table = TableOf(i);
      if (task.id >= 0 && (large & 1U << i) == 0) {
        Piece sums = {};
        AddSources(task, 0, 1, col, sums);
        table.Deliver(task.id, col, sums);
      }
      for (unsigned empty = task.empty; empty != 0; empty &= empty - 1)
        table.Deliver(CheckedId(Number(i), LowestBit(empty)), col, Piece());
    }
    for (unsigned left = large; left != 0; left &= left - 1)
      SumTogether(LowestBit(left), col, tasks[LowestBit(left)]);
  }

 private:
  static constexpr int kTasks = kBlockThreads / kWarpSize;
  static constexpr int kMostAcross = 128;
  // Of a task's sources: how many are listed at a time, and how many one thread sums alone.
  static constexpr int kMostListed = 256;
  static constexpr int kMostAlone = 8;
  static constexpr int kBatch = 4;
  using Piece = Sums<kPieceCols>;

  struct Task {
    // Negative if there is nothing to deliver.
    int id;
    int count;
    // The first tile whose sources are still to be listed.
    int next_tile;
    // Of the sorted target: a bit for each CheckedId whose row must be cleared.
    unsigned empty;
    Source sources[kMostListed];
  };

  __device__ static unsigned Thread() { return threadIdx.y * blockDim.x + threadIdx.x; }
  __device__ static unsigned Warp() { return Thread() / kWarpSize; }

  // Of the block's task `i` among all.
  __device__ static int Number(unsigned i) { return static_cast<int>(i * gridDim.x + blockIdx.x); }
  __device__ const Table& TableOf(unsigned i) const {
    return Number(i) < sorted_tasks_ ? targets_.sorted.table : targets_.indexed.table;
  }
  // Each task of the sorted target also looks at 32 ids, which may have no run at all.
  __device__ unsigned CheckedId(int number, unsigned lane) const {
    return number + lane * sorted_tasks_;
  }
  __device__ bool IsLarge(const Task& task) const {
    return task.count > kMostAlone || task.next_tile < targets_.tiles;
  }

  // A warp lists what fits of its task's sources, from tile `first` on.
  __device__ void List(int first, Task& task) const {
    const int number = Number(Warp());
    if (number < sorted_tasks_) {
      ListOutgoingRun(number, first, task);
    } else {
      ListIndexedRuns(number - sorted_tasks_, first, task);
    }
  }

  __device__ static void Describe(Task& task, int id, int count, int next_tile, unsigned empty) {
    if (Lane() > 0) return;
    task.id = id;
    task.count = count;
    task.next_tile = next_tile;
    task.empty = empty;
  }

  __device__ void ListOutgoingRun(int tile, int first, Task& task) const {
    const SortedTarget& target = targets_.sorted;
    const int ids = target.table.ids();
    const int id = tile < targets_.tiles - 1 ? target.ids[(tile + 1) * kTileRows] : ids;
    const unsigned checked = std::min<unsigned>(CheckedId(tile, Lane()), ids);
    const bool is_empty =
        target.starts[checked] == target.starts[std::min<unsigned>(checked + 1, ids)];
    const int begins_in = target.starts[id] / kTileRows;
    const int ends_in = (target.starts[std::min(id + 1, ids)] - 1) / kTileRows;

    const bool has_run = id < ids && begins_in == tile;
    const int begin = std::max(tile, first);
    const int count = has_run ? std::min(ends_in + 1 - begin, int{kMostListed}) : 0;
#pragma unroll 1
    for (int i = Lane(); i < count; i += kWarpSize) {
      const float* piece = begin + i == tile ? target.Outgoing(tile) : target.Incoming(begin + i);
      task.sources[i] = Source(piece, false);
    }
    Describe(task, has_run ? id : -1, count,
             has_run && begin + count <= ends_in ? begin + count : targets_.tiles,
             Ballot(is_empty && checked < ids && !target.table.adds()));
  }

  // A lane looks through a group of 32 tiles, and the warp then goes through the groups that have
  // the id, a lane for each tile.
  __device__ void ListIndexedRuns(int id, int first, Task& task) const {
    const IndexedTarget& target = targets_.indexed;
    const bool exists = id < target.table.ids();
    int count = 0;
    int next_tile = targets_.tiles;
    for (; exists && first < next_tile; first += kWarpSize * kWarpSize) {
      const unsigned mine = TilesWith(id, first + Lane() * kWarpSize);
      for (unsigned groups = Ballot(mine != 0); groups != 0; groups &= groups - 1) {
        const int group = first + LowestBit(groups) * kWarpSize;
        if (count + kWarpSize > kMostListed) {
          next_tile = group;
          break;
        }
        const unsigned tiles = __shfl_sync(kWholeWarp, mine, LowestBit(groups));
        if ((tiles & 1U << Lane()) != 0) {
          __pipeline_memcpy_async(&task.sources[count + __popc(tiles & ((1U << Lane()) - 1))],
                                  &target.SourceOf(id, group + Lane()), sizeof(Source));
        }
        count += __popc(tiles);
      }
    }
    Describe(task, exists && (count > 0 || !target.table.adds()) ? id : -1, count, next_tile, 0);
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }

  // A bit for each of the 32 tiles from `first` on, if it has a run of `id`.
  __device__ unsigned TilesWith(unsigned id, int first) const {
    if (first >= targets_.tiles) return 0;
    const auto* bytes = reinterpret_cast<const uint4*>(targets_.indexed.present[id / 8] + first);
    // The product gathers the lowest bit of each byte in the highest byte.
    const auto four = [&](uint32_t word) {
      return (word >> id % 8 & 0x01010101) * 0x01020408 >> 24;
    };
    const auto sixteen = [&](uint4 words) {
      return four(words.x) | four(words.y) << 4 | four(words.z) << 8 | four(words.w) << 12;
    };
    const int beyond = std::max(first + kWarpSize - targets_.tiles, 0);
    return (sixteen(bytes[0]) | sixteen(bytes[1]) << 16) & kWholeWarp >> beyond;
  }

  // Adds every `step`th source from `first` on. Of a row in 16 bits it loads twice what it needs,
  // so that all sources take the same instruction.
  __device__ static void AddSources(const Task& task, int first, int step, unsigned col,
                                    Piece& sums) {
    const auto in_row = static_cast<unsigned>(col * sizeof(T));
#pragma unroll 1
    for (const int count = task.count; first < count; first += kBatch * step) {
      Source sources[kBatch];
      uint4 loaded[kBatch];
      bool has_rows = false;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        sources[i] = task.sources[std::min(first + i * step, count - 1)];
        loaded[i] = sources[i].Load(sources[i].is_row() ? in_row / kVectorBytes * kVectorBytes
                                                        : col * unsigned{sizeof(float)});
        has_rows |= sources[i].is_row();
      }
      if (has_rows) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) loaded[i] = AsPiece(loaded[i], sources[i].is_row(), col);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * step < count) sums += std::bit_cast<Piece>(loaded[i]);
      }
    }
  }

  // The bits of a piece, from the 16 bytes of a source that hold `col`.
  __device__ static uint4 AsPiece(uint4 bits, bool is_row, unsigned col) {
    if constexpr (sizeof(T) < sizeof(float)) {
      const auto halves = std::bit_cast<std::array<Vector<T, kPieceCols>, 2>>(bits);
      const auto row = col % (2 * kPieceCols) == 0 ? halves[0] : halves[1];
      const auto piece = std::bit_cast<Piece>(bits);
      bits =
          std::bit_cast<uint4>(Piece::Generate([&](int i) { return is_row ? row[i] : piece[i]; }));
    }
    return bits;
  }

  // The whole block sums its task `i`.
  __device__ void SumTogether(unsigned i, unsigned col, Task& task) const {
    alignas(kVectorBytes) __shared__ float all[kBlockThreads][kPieceCols];
    Piece sums = {};
    while (true) {
      if (col < cols_) AddSources(task, threadIdx.y, blockDim.y, col, sums);
      const int next_tile = task.next_tile;
      __syncthreads();
      if (next_tile == targets_.tiles) break;
      if (Warp() == i) List(next_tile, task);
      __syncthreads();
    }
    sums.Store(all[Thread()]);
    __syncthreads();
    if (threadIdx.y > 0 || col >= cols_) return;
    for (unsigned y = 1; y < blockDim.y; ++y)
      sums += Piece::Load(all[y * blockDim.x + threadIdx.x]);
    TableOf(i).Deliver(task.id, col, sums);
  }

  Targets targets_;
  unsigned cols_;
  int sorted_tasks_;
};

}  // namespace reel::internal::scatter
