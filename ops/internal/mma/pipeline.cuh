#pragma once

#include "reel/ops/internal/mma/tile.cuh"

namespace reel::internal {

// Keeps a ring of stages full for a block of one team. `load(step, stage)` starts the copies of a
// step, or none if there is no such step. Steps are used in order, from 0.
template <int kStages, typename Load>
class Pipeline {
 public:
  __device__ explicit Pipeline(const Load& load) : load_(load) {
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) Start();
  }

  // The stage of the earliest step that has not been released, or of one so many `ahead` of it.
  __device__ int Stage(int ahead = 0) const {
    return static_cast<unsigned>(next_ + ahead) % kStages;
  }

  // These wait for that step, or for all that the ring holds, and return its stage.
  __device__ int Await() const {
    AwaitLoads<kTeamThreads, kStages - 1>();
    return Stage();
  }
  __device__ int AwaitAll() const {
    AwaitLoads<kTeamThreads>();
    return Stage();
  }

  // Gives its stage to a later step.
  __device__ void Release() {
    __syncthreads();
    Start();
  }

 private:
  __device__ void Start() {
    load_(next_, Stage());
    ++next_;
    CommitLoads();
  }

  Load load_;
  int next_ = 0;
};

template <int kStages, typename Load>
__device__ Pipeline<kStages, Load> StartPipeline(const Load& load) {
  return Pipeline<kStages, Load>(load);
}

// A team starts copying `count` floats from `first` on, with zeros from `end` on. All three are
// multiples of four. A null vector is all zeros.
__device__ inline void StartLoadFloats(float* target, const float* vector, int first, int count,
                                       int end) {
  constexpr int kAtOnce = kVectorBytes / sizeof(float);
  if (const int at = static_cast<int>(threadIdx.x) * kAtOnce; at < count)
    StartCopy(target + at, vector + first + at, vector != nullptr && first + at < end);
}

}  // namespace reel::internal
