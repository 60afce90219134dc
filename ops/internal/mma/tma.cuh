// Hopper's tensor memory accelerator, which copies whole tiles on the word of one thread, and the
// barriers in shared memory that say when they have arrived.
#pragma once

#include <cuda.h>

#include "reel/ops/internal/mma/tile.cuh"

namespace reel::internal {

// Counts arrivals and bytes. Once all are in, it begins its next phase.
class Barrier {
 public:
  // NOLINTBEGIN(readability-make-member-function-const): the instructions change the state.
  __device__ void Init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }

  __device__ void Arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  // On this barrier's twin in block number `block` of the cluster.
  __device__ void ArriveIn(unsigned block) {
    asm volatile(
        "{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(address()),
        "r"(block)
        : "memory");
  }

  // Arrives, and the phase also waits for copies of so many bytes.
  __device__ void ArriveExpecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }
  // NOLINTEND(readability-make-member-function-const)

  // Waits until phase number `phase` is over. Phase -1 is over from the start.
  __device__ void Await(int phase) const {
    asm volatile(
        "{ .reg .pred over;"
        "again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
        "@!over bra again; }" ::"r"(address()),
        "r"(phase & 1)
        : "memory");
  }

  __device__ uint32_t address() const { return SharedAddress(&state_); }

 private:
  uint64_t state_;
};

// Hands `kStages` buffers back and forth between writers and readers. Both count their uses from 0,
// and use n goes through stage n % kStages.
template <int kStages>
class Ring {
 public:
  // One thread calls this, with numbers of threads, before a barrier of the block.
  __device__ void Init(int writers, int readers) {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
      full_[stage].Init(writers);
      empty_[stage].Init(readers);
    }
  }

  __device__ static unsigned Stage(unsigned use) { return use % kStages; }

  // A writer waits for the readers of the stage's last use, and arrives on what this returns.
  __device__ Barrier& Claim(unsigned use) {
    empty_[Stage(use)].Await(static_cast<int>(use / kStages) - 1);
    return full_[Stage(use)];
  }

  // A reader waits for the writers. Returns the stage.
  __device__ unsigned Await(unsigned use) const {
    full_[Stage(use)].Await(static_cast<int>(use / kStages));
    return Stage(use);
  }

  // Every reader calls this. One lane for each warp is no faster, and racecheck cannot follow that.
  __device__ void Release(unsigned use) { empty_[Stage(use)].Arrive(); }
  // Where the writer is in another block of the cluster.
  __device__ void ReleaseTo(unsigned block, unsigned use) { empty_[Stage(use)].ArriveIn(block); }

 private:
  Barrier full_[kStages];
  Barrier empty_[kStages];
};

// A barrier for all threads of a cluster, after which they may use each other's Barriers.
__device__ inline void SyncCluster() {
  asm volatile(
      "fence.mbarrier_init.release.cluster;"
      "barrier.cluster.arrive.relaxed.aligned;"
      "barrier.cluster.wait.aligned;" ::
          : "memory");
}

// Starts copying into an array. The size and both addresses are multiples of 16 bytes.
template <typename T, int kCount>
__device__ void StartBulkCopy(T (&target)[kCount], const T* source, Barrier& arrival,
                              int count = kCount) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(SharedAddress(target)),
      "l"(source), "r"(count * int{sizeof(T)}), "r"(arrival.address())
      : "memory");
}

// A panel whose rows divide into heads, as the accelerator reads it. It must be part of a kernel's
// argument. Whatever lies beyond the panel's rows, or beyond the end of a head, arrives as zeros.
class TileMap {
 public:
  TileMap() = default;
  // A load brings `height` rows of a tile's width.
  TileMap(const Panel& panel, int heads, int height = kSide);

  // The tile whose corner is at (row, col) of a head.
  template <typename Rows>
  __device__ void StartLoad(Rows& tile, int head, int row, int col, Barrier& arrival) const {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(SharedAddress(&tile)),
        "l"(&map_), "r"(col), "r"(head), "r"(row), "r"(arrival.address())
        : "memory");
  }

  // The same into both blocks of a cluster of two, at the same places in each.
  __device__ void StartLoadForPair(Tile& tile, int row, int col, Barrier& arrival) const {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%2, 0, %3}], [%4], %5;" ::"r"(SharedAddress(&tile)),
        "l"(&map_), "r"(col), "r"(row), "r"(arrival.address()), "h"(uint16_t{0b11})
        : "memory");
  }

  // Brings the map itself into the accelerator's cache.
  __device__ void Warm() const { asm volatile("prefetch.tensormap [%0];" ::"l"(&map_) : "memory"); }

  // Brings a tile as far as L2.
  __device__ void Prefetch(int head, int row, int col) const {
    asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map_),
                 "r"(col), "r"(head), "r"(row)
                 : "memory");
  }

 private:
  CUtensorMap map_ = {};
};

}  // namespace reel::internal
