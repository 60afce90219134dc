// The first kernel of ScatterRows, which sums the runs of each tile.
//
// A block gathers a strip of a tile into shared memory, 256 rows by 256 bytes. Meanwhile it sorts
// the tile's entries, one for each thread, by the ids of the indexed target. It then goes through
// the strip once for each target: a warp takes 32 entries, each lane eight bytes of them, and the
// warp in which a run ends collects what earlier warps have of it. So the rows are read once,
// however their ids fall. Bound by memory, but not far from the rate of instructions.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "reel/ops/internal/block_sort.cuh"
#include "reel/ops/internal/mma/tile.cuh"
#include "reel/ops/internal/scatter_targets.cuh"

namespace reel::internal::scatter {

// Copies of 16 bytes into shared memory, which tell L2 whether to keep their source.
class Copier {
 public:
  __device__ explicit Copier(Reuse reuse) {
    // NOLINTNEXTLINE(bugprone-branch-clone): the texts differ.
    if (reuse == Reuse::kNone) {
      asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy_));
    } else {
      asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy_));
    }
  }

  // It copies zeros if the source is not `inside` its tensor.
  __device__ void Start(void* target, const void* source, bool inside) const {
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(
                     SharedAddress(target)),
                 "l"(source), "r"(inside ? kVectorBytes : 0), "l"(policy_));
  }

 private:
  uint64_t policy_ = 0;
};

template <typename T>
class RunSummer {
 public:
  RunSummer(const Tensor& rows, const Targets& targets)
      : targets_(targets),
        from_(rows),
        reuse_(ReuseOf(rows)),
        aligned_(IsAligned(rows)),
        strips_(CeilDiv(from_.cols, kCols)) {}

  Grid grid() const {
    return {.x = int64_t{targets_.tiles} * strips_,
            .threads = kTileRows,
            .shared_bytes = sizeof(Shared)};
  }

  __device__ void operator()() const {
    const SortedTarget& sorted = targets_.sorted;
    const IndexedTarget& indexed = targets_.indexed;
    auto& shared = DynamicShared<Shared>();
    const unsigned tile = blockIdx.x / strips_;
    const unsigned strip = blockIdx.x % strips_ * kCols;
    const unsigned rank = tile * kTileRows + threadIdx.x;
    // The last tile repeats its last row, under ids that go nowhere.
    const unsigned real_rank = std::min(rank, count() - 1);
    const unsigned row = sorted ? sorted.rows[real_rank] : real_rank;
    const int id = SortedId(rank);
    const int next_id = SortedId(rank + 1);
    const Share share = {.tile = tile,
                         .col = strip + Lane() * kLaneCols,
                         .id_before = SortedId(tile * kTileRows - 1),
                         .id_after = SortedId((tile + 1) * kTileRows)};
    const int other_id = indexed && rank == real_rank ? indexed.ids[row] : -1;

    StartGather(row, strip, shared.values);
    const Entry in_order = {.place = threadIdx.x,
                            .is_last = threadIdx.x == kTileRows - 1 || id != next_id,
                            .label = id == sorted.table.ids() ? -1 : id,
                            .is_plain = sorted.table.is_plain() && id != share.id_after};
    const Entry reordered = indexed ? IndexRuns(other_id, row, tile, strip == 0, shared) : Entry();
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    if (indexed && strip == 0) WritePresence(tile, shared);
    SumRuns(share, in_order, reordered, shared);
  }

 private:
  static constexpr int kWarps = kTileRows / kWarpSize;
  static constexpr int kLaneCols = 8 / sizeof(T);
  static constexpr int kCols = kWarpSize * kLaneCols;
  static constexpr int kBatch = 8;
  using Terms = Vector<T, kLaneCols>;
  using Batch = std::array<Terms, kBatch>;
  using LaneSums = Sums<kLaneCols>;
  using Values = T[kTileRows][kCols];

  // What a thread works on, and the sorted target's ids on either side of that tile.
  struct Share {
    unsigned tile;
    unsigned col;
    int id_before;
    int id_after;
  };

  // A thread's entry, when the tile is in the order of one target's ids.
  struct Entry {
    // Its row of the strip.
    unsigned place = 0;
    // Whether it ends a run. If so, the row that takes the run's sums, or -1 for none, and whether
    // they are simply stored there.
    bool is_last = false;
    int label = -1;
    bool is_plain = true;
  };

  struct Carries {
    // Of each warp's entries after the last that ends a run.
    alignas(kVectorBytes) float sums[kWarps][kCols];
    bool ends_a_run[kWarps];
  };

  struct Shared {
    Values values;
    // A bit for each id of the indexed target.
    uint32_t present[IndexedTarget::kMostIds / 32];
    // Three blocks fit a multiprocessor of Hopper only if these share their memory.
    union {
      struct {
        uint32_t rows[kTileRows];
        uint32_t keys[2][kTileRows];
      } sorting;
      Carries carries[2];
    };
  };

  __device__ unsigned count() const { return static_cast<unsigned>(from_.rows); }
  __device__ unsigned cols() const { return static_cast<unsigned>(from_.cols); }
  __device__ static unsigned Warp() { return threadIdx.x / kWarpSize; }

  // Beyond either end, that of the rows that go nowhere.
  __device__ int SortedId(unsigned rank) const {
    const SortedTarget& target = targets_.sorted;
    return target && rank < count() ? target.ids[rank] : target.table.ids();
  }

  // A warp fetches the `row` of each of its lanes, with zeros beyond the last column.
  __device__ void StartGather(unsigned row, unsigned strip, Values& values) const {
    const auto stride = static_cast<uint32_t>(from_.stride * sizeof(T));
    const auto at = [&](int lane, unsigned col) {
      const T* column = from_.data + (strip + col < cols() ? strip + col : 0);
      return Advance(column, __shfl_sync(kWholeWarp, row, lane), stride);
    };
    auto* mine = values + Warp() * kWarpSize;
    if (aligned_) {
      constexpr int kRowLanes = kWarpSize / 2;
      const Copier copier(reuse_);
      const unsigned col = Lane() % kRowLanes * 2 * kLaneCols;
#pragma unroll
      for (int i = 0; i < kWarpSize; i += 2) {
        const int lane = i + Lane() / kRowLanes;
        copier.Start(&mine[lane][col], at(lane, col), strip + col < cols());
      }
      return;
    }
    const auto col_of = [](unsigned i) { return i % kLaneCols * kWarpSize + Lane(); };
    ForEachLoaded<32>(
        0, kWarpSize * kLaneCols, [&](int i) { return *at(i / kLaneCols, col_of(i)); },
        [&](int i, T value) {
          mine[i / kLaneCols][col_of(i)] = strip + col_of(i) < cols() ? value : T();
        });
  }

  // Sorts the entries by their `id` in the indexed target, and labels each run with its piece. One
  // block of each tile `writes` the index.
  __device__ Entry IndexRuns(int id, unsigned row, unsigned tile, bool writes,
                             Shared& shared) const {
    const IndexedTarget& target = targets_.indexed;
    const unsigned nowhere = target.table.ids();
    const unsigned i = threadIdx.x;
    shared.sorting.rows[i] = row;
#pragma unroll
    for (int first = 0; first < IndexedTarget::kMostIds / 32; first += kTileRows)
      shared.present[first + i] = 0;
    const uint32_t* keys =
        SortKeysOfThreads(std::min<unsigned>(id, nowhere) * kTileRows + i, shared.sorting.keys);
    const unsigned run = keys[i] / kTileRows;
    Entry entry = {.place = keys[i] % kTileRows,
                   .is_last = i == kTileRows - 1 || keys[i + 1] / kTileRows != run};
    if (!entry.is_last || run == nowhere) return entry;

    const bool is_row = aligned_ && (i == 0 || keys[i - 1] / kTileRows != run);
    if (!is_row) entry.label = target.Piece(tile, run, aligned_ ? i / 2 : i);
    if (writes) {
      atomicOr(&shared.present[run / 32], 1U << run % 32);
      target.SourceOf(run, tile) = is_row ? Source(from_[shared.sorting.rows[entry.place]], true)
                                          : Source(target.pieces[entry.label], false);
    }
    return entry;
  }

  __device__ void WritePresence(unsigned tile, const Shared& shared) const {
    const IndexedTarget& target = targets_.indexed;
    const auto* bytes = reinterpret_cast<const uint8_t*>(shared.present);
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < target.present.rows; i += kTileRows)
      target.present[i][tile] = bytes[i];
  }

  __device__ void SumRuns(const Share& share, const Entry& in_order, const Entry& reordered,
                          Shared& shared) const {
    const SortedTarget& sorted = targets_.sorted;
    const IndexedTarget& indexed = targets_.indexed;
    const unsigned col = share.col;
    const auto deliver = [&](int id, const LaneSums& sums) {
      if (col >= cols()) return;
      if (id == share.id_before) {
        sums.Store(sorted.Incoming(share.tile) + col, Reuse::kLikely);
      } else if (id == share.id_after) {
        sums.Store(sorted.Outgoing(share.tile) + col, Reuse::kLikely);
      } else {
        sorted.table.Deliver(id, col, sums);
      }
    };
    const auto keep = [&](int piece, const LaneSums& sums) {
      if (col < cols()) sums.Store(indexed.pieces[piece] + col, Reuse::kLikely);
    };

    const Values& values = shared.values;
    auto& carries = shared.carries;
    LaneSums firsts[2];
    if (sorted) {
      firsts[0] = SumPlainRuns<false>(values, in_order, sorted.table.vectors(), col, carries[0]);
      SumOtherRuns(values, in_order, deliver);
    }
    if (indexed) firsts[1] = SumPlainRuns<true>(values, reordered, indexed.pieces, col, carries[1]);
    __syncthreads();
    if (sorted) FinishFirstRun(firsts[0], in_order, carries[0], deliver);
    if (indexed) FinishFirstRun(firsts[1], reordered, carries[1], keep);
  }

  // Stores the sums of the plain runs that end among a warp's entries. The first run may have begun
  // earlier, so its sums are returned instead. Only whole batches branch.
  template <bool kReordered>
  __device__ LaneSums SumPlainRuns(const Values& values, const Entry& mine, const Matrix<float>& to,
                                   unsigned col, Carries& carries) const {
    const unsigned plain = Ballot(mine.is_last && mine.is_plain && mine.label >= 0);
    // These three have a bit for each entry that is still to come.
    unsigned ends = Ballot(mine.is_last);
    unsigned first_end = ends & -ends;
    unsigned stored = col < cols() ? plain & ~first_end : 0;
    if (Lane() == 0) carries.ends_a_run[Warp()] = ends != 0;
    // It holds the first run's sums for a while.
    float* carry = &carries.sums[Warp()][Lane() * kLaneCols];
    const auto stride = static_cast<uint32_t>(to.stride * sizeof(float));
    LaneSums sums = {};
    const auto add_and_store = [&](int first, const Batch& terms) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const unsigned label = __shfl_sync(kWholeWarp, mine.label, first + i);
        const bool is_new = (ends & (1 << i) / 2) != 0;
        sums =
            LaneSums::Generate([&](int j) { return is_new ? terms[i][j] : sums[j] + terms[i][j]; });
        StoreIf(stored & 1 << i, Advance(to.data + col, label, stride), sums);
        if ((first_end & 1 << i) != 0) sums.Store(carry);
      }
      if ((ends & 1 << (kBatch - 1)) != 0) sums = {};
    };
#pragma unroll 1
    for (int first = 0; first < kWarpSize; first += kBatch) {
      const Batch terms = BatchAt<kReordered>(values, mine, first);
      if (ends % (1 << kBatch) != 0) {
        add_and_store(first, terms);
      } else {
#pragma unroll
        for (const Terms& term : terms) sums += term;
      }
      ends >>= kBatch;
      first_end >>= kBatch;
      stored >>= kBatch;
    }
    const LaneSums first_sums = LaneSums::Load(carry);
    sums.Store(carry);
    return first_sums;
  }

  // Calls `use(label, sums)` for the runs after a warp's first that are not plain.
  template <typename Use>
  __device__ static void SumOtherRuns(const Values& values, const Entry& mine, const Use& use) {
    const unsigned ends = Ballot(mine.is_last);
    unsigned left = Ballot(mine.is_last && !mine.is_plain && mine.label >= 0) & (ends - 1);
    for (; left != 0; left &= left - 1) {
      const int last = LowestBit(left);
      LaneSums sums = {};
      ForEachLoaded<4>(
          HighestBit(ends & ((1U << last) - 1)) + 1, last + 1,
          [&](int i) { return TermsAt(values, Warp() * kWarpSize + i); },
          [&](int, const Terms& terms) { sums += terms; });
      use(__shfl_sync(kWholeWarp, mine.label, last), sums);
    }
  }

  // The same for the first, which earlier warps add to.
  template <typename Use>
  __device__ static void FinishFirstRun(LaneSums sums, const Entry& mine, const Carries& carries,
                                        const Use& use) {
    const unsigned ends = Ballot(mine.is_last);
    if (ends == 0) return;
    const auto warp = static_cast<int>(Warp());
    const int begins_in = HighestBit(Ballot(Lane() < warp && carries.ends_a_run[Lane()]));
#pragma unroll
    for (int earlier = 0; earlier < kWarps - 1; ++earlier) {
      if (earlier >= begins_in && earlier < warp)
        sums += LaneSums::Load(&carries.sums[earlier][Lane() * kLaneCols]);
    }
    const int label = __shfl_sync(kWholeWarp, mine.label, LowestBit(ends));
    if (label >= 0) use(label, sums);
  }

  __device__ static Terms TermsAt(const Values& values, unsigned place) {
    return Terms::Load(&values[place][Lane() * kLaneCols]);
  }

  // Of a warp's entries from `first` on.
  template <bool kReordered>
  __device__ static Batch BatchAt(const Values& values, const Entry& mine, int first) {
    Batch terms;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      terms[i] = TermsAt(values, kReordered ? __shfl_sync(kWholeWarp, mine.place, first + i)
                                            : Warp() * kWarpSize + first + i);
    }
    return terms;
  }

  // The compiler would branch around a plain store, and compute its address only then.
  // NOLINTNEXTLINE(readability-non-const-parameter): the instruction writes there.
  __device__ static void StoreIf(unsigned wanted, float* address, const LaneSums& sums) {
    if constexpr (kLaneCols == 4) {
      asm volatile(
          "{ .reg .pred wanted; setp.ne.u32 wanted, %0, 0;"
          "@wanted st.global.v4.f32 [%1], {%2, %3, %4, %5}; }" ::"r"(wanted),
          "l"(address), "f"(sums[0]), "f"(sums[1]), "f"(sums[2]), "f"(sums[3]));
    } else if (wanted != 0) {
      sums.Store(address, Reuse::kLikely);
    }
  }

  // So many `rows` further, in one instruction.
  template <typename Element>
  __device__ static Element* Advance(Element* address, uint32_t rows, uint32_t row_bytes) {
    using Byte = std::conditional_t<std::is_const_v<Element>, const char, char>;
    return reinterpret_cast<Element*>(reinterpret_cast<Byte*>(address) +
                                      uint64_t{rows} * row_bytes);
  }

  Targets targets_;
  Matrix<const T> from_;
  Reuse reuse_;
  bool aligned_;
  unsigned strips_;
};

}  // namespace reel::internal::scatter
