// The pipeline of attention's long kernels, for Hopper.
//
// A block stays on its multiprocessor and takes one task of long_plan.h after another. It keeps the
// task's own rows in shared memory, and walks the rows that they meet, from the diagonal outwards.
// Its first warpgroup is the producer, which only loads, by TMA. Each other warpgroup is a
// consumer, here called a team, that owns 64 rows. While one team computes its softmax or SiLU, the
// others have the tensor cores, and the loads of the next task overlap the end of this one.
//
// Every sum belongs to one team, which adds to it in the order of the walk. So the results do not
// depend on which block takes a task. On long sequences an H100 is bound by its limit on power.
#pragma once

#include "reel/core/internal/launch.cuh"
#include "reel/ops/attention/long_loader.cuh"
#include "reel/ops/attention/long_team.cuh"

namespace reel::internal {

template <typename Layout>
class LongWalk {
 public:
  // Each kind of `own` and of `met` rows, by RowKind. The plan must outlive the launch.
  LongWalk(const Attention& attention, const LongPlan& plan,
           const std::array<Tensor, Layout::kOwnKinds>& own, const std::array<Tensor, 2>& met,
           const TermsView& terms = {})
      : sources_{.terms = terms, .plan = plan.view(), .heads = static_cast<int>(attention.heads)},
        has_targets_(attention.num_targets.defined()) {
    for (size_t kind = 0; kind < own.size(); ++kind)
      sources_.own[kind] = {Panel(own[kind]), sources_.heads};
    for (size_t kind = 0; kind < met.size(); ++kind)
      sources_.met[kind] = {Panel(met[kind]), sources_.heads};
  }

  // Launches `block`, whose call operator calls Run.
  template <typename Block>
  void Launch(CudaContext& context, const Block& block) const {
    static_assert(sizeof(typename Block::Shared) <= kHopperSharedBytes);
    const int64_t tasks = int64_t{sources_.plan.strips} * sources_.heads;
    ForEachBlock<kThreads, 1>(context,
                              {.x = std::min<int64_t>(tasks, context.multiprocessors()),
                               .threads = kThreads,
                               .shared_bytes = sizeof(typename Block::Shared)},
                              block);
  }

  // Each team calls `compute(its TeamTask)` for each task of the block. `compute` must be generic,
  // so that code for other GPUs never instantiates it.
  template <typename Compute>
  __device__ void Run([[maybe_unused]] Layout& shared,
                      [[maybe_unused]] const Compute& compute) const {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if (threadIdx.x == 0) shared.Init();
    __syncthreads();
    if (const int team = Team() - 1; team < 0) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kLoaderRegisters));
      LongLoader<Layout>(sources_, shared).Run();
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kTeamRegisters));
      const TeamTurn<Layout::kTiling> turn = {team};
      if (team == kTeams - 1) turn.Pass();
      unsigned steps_done = 0;
      shared.ForEachTask([&](const Task& task, unsigned tasks_done) {
        const TeamTask<Layout> part(shared, team, has_targets_, task, tasks_done, steps_done);
        part.Skip(steps_done, part.begin());
        compute(part);
        steps_done += task.steps;
        part.Skip(part.end(), steps_done);
      });
      if (team == 0) turn.Take();
    }
#else
    __trap();
#endif
  }

 private:
  static constexpr int kTeams = Layout::kTiling.teams;
  static constexpr int kThreads = (1 + kTeams) * kTeamThreads;

  // A block starts with an even share of the registers, and the teams get those that the producer
  // gives up. A thread's come in eights.
  static constexpr int kEvenShare = (64 << 10) / kThreads / 8 * 8;
  static constexpr int kLoaderRegisters = kTeams == 2 ? 24 : 32;
  static constexpr int kTeamRegisters =
      kEvenShare + (kEvenShare - kLoaderRegisters) / kTeams / 8 * 8;

  LongSources sources_;
  bool has_targets_;
};

// Calls `body.operator()<width, softmax>()` with the tiles that a head spans, and attention's kind.
template <typename Body>
void WithWidthAndKind(const Attention& attention, const Body& body) {
  WithRowTiles(attention.head_dim, [&]<int kWidth>() {
    if (attention.kind == AttentionKind::kSoftmax) {
      body.template operator()<kWidth, true>();
    } else {
      body.template operator()<kWidth, false>();
    }
  });
}

}  // namespace reel::internal
