// The producer warpgroup of attention's long kernels. Each kind of buffer has a warp of its own, so
// none waits for a buffer of another kind.
#pragma once

#include "reel/ops/attention/long_layout.cuh"

namespace reel::internal {

// What a walk reads, by RowKind.
struct LongSources {
  TileMap own[2];
  TileMap met[2];
  // Only for softmax's backward pass.
  TermsView terms;
  LongPlan::View plan;
  int heads;
};

template <typename Layout>
class LongLoader {
 public:
  __device__ LongLoader(const LongSources& sources, Layout& shared)
      : sources_(sources), shared_(shared) {}

  __device__ void Run() const {
    const int warp = Uniform(static_cast<int>(threadIdx.x / kWarpSize));
    if (warp == 0) {
      if (Lane() == 0) TakeTasksAndLoadScored();
    } else if (warp == 1) {
      unsigned use = 0;
      shared_.ForEachTask([&](const Task& task, unsigned /*done*/) {
        if (Lane() != 0) return;
#pragma unroll 1
        for (int step = 0; step < task.steps; ++step) LoadWeighted(task, step, use++);
      });
    } else if (warp == 2) {
      shared_.ForEachTask([&](const Task& task, unsigned done) {
        if (Lane() == 0) LoadOwn(task, done);
      });
    }
  }

 private:
  static constexpr int kWidth = Layout::kTiling.width;

  // The next task is taken as late as still hides its first loads, so the idlest block gets it.
  __device__ void TakeTasksAndLoadScored() const {
    unsigned tasks = 0;
    unsigned use = 0;
    for (Task task = Announce(blockIdx.x, tasks); task.steps > 0;) {
#pragma unroll 1
      for (int step = 0; step < task.steps - 1; ++step) LoadScored(task, step, use++);
      const Task next = Announce(gridDim.x + atomicAdd(sources_.plan.taken, 1), ++tasks);
      LoadScored(task, task.steps - 1, use++);
      task = next;
    }
  }

  // Tells the rest of the block of the plan's task number `index`.
  __device__ Task Announce(unsigned index, unsigned use) const {
    Task task = {};
    if (const unsigned strip = index / sources_.heads; strip < sources_.plan.strips)
      task = Layout::TaskOf(sources_.plan.order[strip], static_cast<int>(index % sources_.heads));
    Barrier& arrival = shared_.task_ring.Claim(use);
    shared_.tasks[shared_.task_ring.Stage(use)] = task;
    arrival.Arrive();
    return task;
  }

  __device__ void LoadScored(const Task& task, int step, unsigned use) const {
    const unsigned stage = shared_.scored_ring.Stage(use);
    const int first = Layout::FirstMet(task, step);
    Barrier& arrival = shared_.scored_ring.Claim(use);
    arrival.ArriveExpecting(sizeof(shared_.scored[0]) +
                            (Layout::kMeetsTerms ? sizeof(shared_.terms[0]) : 0));
    LoadMet(shared_.scored[stage], kScored, task.head, first, arrival);
    if constexpr (Layout::kMeetsTerms)
      StartBulkCopy(shared_.terms[stage], sources_.terms.Of(task.head) + first, arrival);
  }

  __device__ void LoadWeighted(const Task& task, int step, unsigned use) const {
    Barrier& arrival = shared_.weighted_ring.Claim(use);
    arrival.ArriveExpecting(sizeof(shared_.weighted[0]));
    LoadMet(shared_.weighted[shared_.weighted_ring.Stage(use)], kWeighted, task.head,
            Layout::FirstMet(task, step), arrival);
  }

  __device__ void LoadMet(Layout::Met& met, RowKind kind, int head, int first,
                          Barrier& arrival) const {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
#pragma unroll
      for (int j = 0; j < Layout::kTiling.step; ++j)
        sources_.met[kind].StartLoad(met[i][j], head, first + j * kSide, i * kSide, arrival);
    }
  }

  __device__ void LoadOwn(const Task& task, unsigned use) const {
    const auto for_each_tile = [](const auto& visit) {
#pragma unroll 1
      for (int i = 0; i < Layout::kOwnKinds * Layout::kOwners * kWidth; ++i)
        visit(i / (Layout::kOwners * kWidth), i / kWidth % Layout::kOwners, i % kWidth);
    };
    // A single buffer is free only at the very end of the task before.
    if constexpr (Layout::kTiling.own_stages == 1) {
      for_each_tile([&](int kind, int owner, int i) {
        sources_.own[kind].Prefetch(task.head, task.first + owner * kSide, i * kSide);
      });
    }
    const unsigned stage = shared_.own_ring.Stage(use);
    Barrier& arrival = shared_.own_ring.Claim(use);
    arrival.ArriveExpecting(sizeof(shared_.own[0]) + sizeof(shared_.reaches[0]) +
                            (Layout::kOwnsTerms ? sizeof(shared_.terms[0]) : 0));
    StartBulkCopy(shared_.reaches[stage], sources_.plan.reaches + task.first, arrival);
    if constexpr (Layout::kOwnsTerms)
      StartBulkCopy(shared_.terms[stage], sources_.terms.Of(task.head) + task.first, arrival);
    for_each_tile([&](int kind, int owner, int i) {
      sources_.own[kind].StartLoad(shared_.own[stage][kind][owner][i], task.head,
                                   task.first + owner * kSide, i * kSide, arrival);
    });
  }

  const LongSources& sources_;
  Layout& shared_;
};

}  // namespace reel::internal
