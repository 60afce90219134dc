#pragma once

#include "reel/ops/attention/sight.h"
#include "reel/ops/internal/mma/activations.cuh"

namespace reel::internal {

// Which pairs of a fragment count, for the two rows of it that a thread has.
struct RowMask {
  __device__ int Row(int half) const { return first + Fragment::Row(half); }
  __device__ bool IsLive(int half) const { return reaches[half].begin <= Row(half); }

  // Gives the other pairs a score under which both their weight and its slope are zero. The columns
  // of the `kCount` fragments are the rows from `first_met` on. A single fragment may have `unseen`
  // columns, which count only for their own rows.
  template <int kCount = 1>
  __device__ void Apply(Fragment* scores, int first_met, bool softmax, uint64_t unseen = 0) const {
    const auto misses_some = [&](Reach<int> reach) {
      return reach.begin > first_met || reach.end < first_met + kCount * kSide;
    };
    if (unseen == 0 && Ballot(misses_some(reaches[0]) || misses_some(reaches[1])) == 0) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int origin = first_met + i * kSide;
      const auto outside = [&](Reach<int> reach) {
        return unseen | ~ColumnBits(reach.begin - origin, reach.end - origin);
      };
      uint64_t hidden[] = {outside(reaches[0]), outside(reaches[1])};
      if (has_targets && origin == first) {
        hidden[0] &= ~Itself(0);
        hidden[1] &= ~Itself(1);
      }
      scores[i].Mask(hidden, softmax ? -kInfinity<float> : SiluAt::kVanishes);
    }
  }

  __device__ uint64_t Itself(int half) const {
    return IsLive(half) ? uint64_t{1} << Fragment::Row(half) : 0;
  }

  // The first of the team's rows. Like the first of those that it meets, it begins a tile.
  int first;
  Reach<int> reaches[2];
  bool has_targets;
};

}  // namespace reel::internal
