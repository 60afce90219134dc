#pragma once

#include "reel/ops/internal/mma/fragment.cuh"

namespace reel::internal {

// The right to start products, which goes round `kTeams`. Team t waits for it at the block's
// barrier t + 1. The last team passes it on before anything else, and the first takes it after
// everything.
template <int kTeams>
struct Turn {
  __device__ void Take() const {
    if constexpr (kTeams > 1)
      asm volatile("barrier.sync.aligned %0, %1;" ::"r"(1 + team), "n"(2 * kTeamThreads)
                   : "memory");
  }
  __device__ void Pass() const {
    if constexpr (kTeams > 1) {
      const int next = team == kTeams - 1 ? 0 : team + 1;
      asm volatile("barrier.arrive.aligned %0, %1;" ::"r"(1 + next), "n"(2 * kTeamThreads)
                   : "memory");
    }
  }

  int team;
};

}  // namespace reel::internal
