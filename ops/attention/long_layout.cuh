// What a block of attention's long kernels keeps in shared memory. long_walk.cuh explains the
// whole.
#pragma once

#include "reel/ops/attention/long_plan.h"
#include "reel/ops/attention/terms.cuh"
#include "reel/ops/internal/mma/tma.cuh"

namespace reel::internal {

// The shape of a kernel. Sizes are in tiles of 64.
struct Tiling {
  // The width of a head.
  int width;
  // The warpgroups that compute. Each owns one tile of rows. More of them hide more latency and
  // share each load, but leave each fewer registers: 240, 160 or 112 for two, three or four.
  int teams;
  // The rows that a team meets in one step.
  int step = 1;
  // How many buffers there are for each kind of rows.
  int own_stages;
  int scored_stages;
  int weighted_stages;
  // Whether the teams start their products in turn, which keeps them out of step with each other.
  bool turns = false;
  // Whether there are two teams that own the same rows: one has the scored kind and the other the
  // weighted.
  bool paired = false;
};

// Scored rows, q and k, make the scores. Weighted rows, v and dout, are summed under the weights.
enum RowKind : uint8_t { kScored, kWeighted };

// One head of a strip.
struct alignas(16) Task {
  int first;
  int head;
  // None once all tasks are taken.
  int steps;
  // The rows that a walk of queries leaves out once it is past their own.
  int skipped;
};

// `kOwnRole` is the role of the strip's own rows. The forward pass has only their scored kind.
template <Tiling kShape, Role kOwnRole, bool kBackward, bool kSoftmax>
struct LongLayout {
  static constexpr Tiling kTiling = kShape;
  static constexpr Role kRole = kOwnRole;
  static constexpr int kOwnKinds = kBackward ? 2 : 1;
  static constexpr int kOwners = kShape.paired ? 1 : kShape.teams;
  static constexpr int kOwnRows = kOwners * kSide;
  static constexpr int kMetRows = kShape.step * kSide;
  static constexpr int kOwnSteps = (kOwnRows + kMetRows - 1) / kMetRows;
  static constexpr bool kOwnsTerms = kBackward && kSoftmax && kRole == kQuery;
  static constexpr bool kMeetsTerms = kBackward && kSoftmax && kRole == kKey;

  using Own = Tile[kShape.width];
  using Met = Tile[kShape.width][kShape.step];

  __device__ static Task TaskOf(const Strip& strip, int head) {
    const int skipped_steps = std::max(strip.unmet + kOwnRows - kOwnSteps * kMetRows, 0) / kMetRows;
    return {.first = strip.first,
            .head = head,
            .steps = (strip.span + kMetRows - 1) / kMetRows - skipped_steps,
            .skipped = skipped_steps * kMetRows};
  }

  // Queries walk back from their own rows, and keys forward.
  __device__ static int FirstMet(const Task& task, int step) {
    if (kRole == kKey) return task.first + step * kMetRows;
    return task.first + kOwnRows - (step + 1) * kMetRows - (step < kOwnSteps ? 0 : task.skipped);
  }

  // One thread calls this before a barrier of the block.
  __device__ void Init() {
    constexpr int kConsumers = kShape.teams * kTeamThreads;
    constexpr int kListeningLoaders = 2 * kWarpSize;
    task_ring.Init(1, kConsumers + kListeningLoaders);
    own_ring.Init(1, kConsumers);
    scored_ring.Init(1, kConsumers);
    weighted_ring.Init(1, kConsumers);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  // A warp calls `visit(task, how many came before)` for each task that the block takes.
  template <typename Visit>
  __device__ void ForEachTask(const Visit& visit) {
    for (unsigned done = 0;; ++done) {
      const Task read = tasks[task_ring.Await(done)];
      const Task task = {.first = Uniform(read.first),
                         .head = Uniform(read.head),
                         .steps = Uniform(read.steps),
                         .skipped = Uniform(read.skipped)};
      task_ring.Release(done);
      if (task.steps == 0) return;
      visit(task, done);
    }
  }

  Own own[kShape.own_stages][kOwnKinds][kOwners];
  Met scored[kShape.scored_stages];
  Met weighted[kShape.weighted_stages];
  // These arrive with the own rows, except for the terms of met queries, which arrive with q.
  Reach<int> reaches[kShape.own_stages][kOwnRows];
  Terms terms[kMeetsTerms ? kShape.scored_stages : kShape.own_stages]
             [kMeetsTerms ? kMetRows : kOwnRows];
  Task tasks[2];

  Ring<2> task_ring;
  Ring<kShape.own_stages> own_ring;
  Ring<kShape.scored_stages> scored_ring;
  Ring<kShape.weighted_stages> weighted_ring;
};

}  // namespace reel::internal
