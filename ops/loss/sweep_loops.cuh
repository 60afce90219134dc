// The two loops of a sweep. For each part of a block's work, `Run(shared, weigher_of)` has every
// team call `weigher_of(part)`, whose result has:
//
//   Weigh(tile, notes, scores)   turns scores into weights. Pairs that are left out are at -inf
//   Settle(sums)                 is called before those weights are added to the sums
//   Finish()                     is called after the last tile
#pragma once

#include "reel/ops/internal/mma/tma.cuh"
#include "reel/ops/internal/mma/turn.cuh"
#include "reel/ops/loss/sweep.cuh"

namespace reel::internal {

// For any GPU. The teams meet once a tile, each at another point of its turn, so that some weigh
// while another multiplies.
template <int kTiles>
struct PlainSweep {
  // As many as registers allow.
  static constexpr int kTeams = kTiles == 2 ? 3 : 2;
  static constexpr int kThreads = kTeams * kTeamThreads;
  static constexpr int kGroupRows = kTeams * kSide;
  static constexpr int kCols = kTiles * kSide;
  // The first two teams do the loading.
  static constexpr int kLoaders = 2 * kTeamThreads;
  static constexpr int kStages = kTiles == 1 ? 4 : 3;
  static constexpr int kResident = kTiles == 1 ? 2 : 1;

  struct Shared {
    Tile own[kTeams][kTiles];
    Tile swept[kStages][kTiles];
    SweepMargin<kGroupRows> margins[kStages];
  };

  __device__ static int StageOf(int tile) { return static_cast<unsigned>(tile) % kStages; }

  template <typename WeigherOf>
  __device__ void Run(Shared& shared, const WeigherOf& weigher_of) const {
    panels.shares.ForEachPart(
        [&](const Shares::Part& part) { Sweep(shared, part, weigher_of(part)); });
  }

  template <typename Weigher>
  __device__ void Sweep(Shared& shared, const Shares::Part& part, Weigher weigher) const {
    const int team = Team();
    const int first = part.group * kGroupRows;
    const bool loads = team < kLoaders / kTeamThreads;
    const auto start = [&](int tile) {
      if (loads && tile < part.end) StartLoad(shared, first, tile);
      CommitLoads();
    };
    // After it, `tile` is there, the one before it still is, and the one before that is replaced.
    const auto advance_to = [&](int tile) {
      AwaitLoads<kThreads, kStages - 3>();
      start(tile + kStages - 2);
    };

    AwaitLoads<kThreads>();  // the previous part may still be reading
#pragma unroll
    for (int i = 0; loads && i < kTeams; ++i)
      StartLoadTiles<kLoaders>(shared.own[i], panels.own.From(first + i * kSide));
    for (int ahead = 0; ahead < kStages - 2; ++ahead) start(part.begin + ahead);
    advance_to(part.begin);

    const OwnRows own(shared.own[team]);
    Fragment sums[kTiles] = {};
    Fragment scores;
    own.StartScores(scores, shared.swept[StageOf(part.begin)]);
    FinishProducts(scores);
    for (int tile = part.begin; tile < part.end; ++tile) {
      const auto& margin = shared.margins[StageOf(tile)];
      if (team == 1) advance_to(tile + 1);
      panels.Mask(margin.Hidden(team), scores);
      if (kTeams > 2 && team == 2) advance_to(tile + 1);
      weigher.Weigh(tile, margin.notes, scores);
      weigher.Settle(sums);
      Operand weights = scores.Rounded();
      if (team == 0) advance_to(tile + 1);
      BeginProducts(sums, weights);
      StartWeightedSums(sums, weights, shared.swept[StageOf(tile)]);
      // The last turn scores its own tile again: a branch here would make the products wait.
      own.StartScores(scores, shared.swept[StageOf(std::min(tile + 1, part.end - 1))]);
      FinishProducts(sums, scores);
    }
    StoreSums(panels, part.slot, sums);
    weigher.Finish();
  }

  __device__ void StartLoad(Shared& shared, int first, int tile) const {
    auto& margin = shared.margins[StageOf(tile)];
    StartLoadTiles<kLoaders>(shared.swept[StageOf(tile)], panels.swept.From(tile * kSide));
    const int row = 2 * static_cast<int>(threadIdx.x);
    if (panels.hidden.data != nullptr && row < kGroupRows)
      StartCopy(&margin.hidden[row], panels.hidden[tile] + first + row,
                first + row < panels.own.rows);
    // The last loaders, as the first ones load the mask.
    const int note = 4 * (kLoaders - 1 - static_cast<int>(threadIdx.x));
    if (note < panels.tile_notes)
      StartCopy(&margin.notes[note], panels.notes + tile * panels.tile_notes + note);
  }

  SweepPanels panels;
};

// For Hopper. One thread of a further warpgroup loads by TMA, and a team weighs each tile while the
// tensor cores add the one before.
template <int kTiles>
struct HopperSweep {
  static constexpr int kTeams = kTiles <= 2 ? 3 : 2;
  static constexpr int kThreads = (kTeams + 1) * kTeamThreads;
  static constexpr int kGroupRows = kTeams * kSide;
  static constexpr int kCols = kTiles * kSide;
  static constexpr int kStages = kTiles <= 2 ? 6 : 3;
  static constexpr int kResident = 1;

  struct Shared {
    Tile own[kTeams][kTiles];
    Tile swept[kStages][kTiles];
    SweepMargin<kGroupRows> margins[kStages];
    Ring<1> groups;
    Ring<kStages> tiles;
  };

  explicit HopperSweep(const SweepPanels& plan)
      : own_map(plan.own, 1), swept_map(plan.swept, 1), panels(plan) {}

  template <typename WeigherOf>
  __device__ void Run([[maybe_unused]] Shared& shared,
                      [[maybe_unused]] const WeigherOf& weigher_of) const {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if (threadIdx.x == 0) {
      shared.groups.Init(1, kTeams * kTeamThreads);
      shared.tiles.Init(1, kTeams * kTeamThreads);
    }
    __syncthreads();
    unsigned parts = 0;
    unsigned uses = 0;
    if (const Turn<kTeams> turn = {Team()}; turn.team == kTeams) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kTeams == 3 ? 32 : 24));
      if (threadIdx.x % kTeamThreads != 0) return;
      panels.shares.ForEachPart(
          [&](const Shares::Part& part) { Load(shared, part, parts++, uses); });
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kTeams == 3 ? 160 : 240));
      if (turn.team == kTeams - 1) turn.Pass();
      panels.shares.ForEachPart([&](const Shares::Part& part) {
        Sweep(shared, turn, part, parts++, uses, weigher_of(part));
      });
      if (turn.team == 0) turn.Take();
    }
#else
    __trap();
#endif
  }

  __device__ void Load(Shared& shared, const Shares::Part& part, unsigned parts,
                       unsigned& uses) const {
    const int first = part.group * kGroupRows;
    Barrier& group_arrival = shared.groups.Claim(parts);
    group_arrival.ArriveExpecting(sizeof(shared.own));
    for (int i = 0; i < kTeams * kTiles; ++i) {
      own_map.StartLoad(shared.own[i / kTiles][i % kTiles], 0, first + i / kTiles * kSide,
                        i % kTiles * kSide, group_arrival);
    }
    const int words = panels.hidden.data == nullptr
                          ? 0
                          : std::min(static_cast<int>(panels.hidden.cols) - first, int{kGroupRows});
    const auto bytes = static_cast<int>(sizeof(shared.swept[0]) + words * sizeof(int64_t) +
                                        panels.tile_notes * sizeof(float));
    for (int tile = part.begin; tile < part.end; ++tile, ++uses) {
      const unsigned stage = shared.tiles.Stage(uses);
      Barrier& arrival = shared.tiles.Claim(uses);
      arrival.ArriveExpecting(bytes);
      for (int i = 0; i < kTiles; ++i)
        swept_map.StartLoad(shared.swept[stage][i], 0, tile * kSide, i * kSide, arrival);
      auto& margin = shared.margins[stage];
      if (words > 0) StartBulkCopy(margin.hidden, panels.hidden[tile] + first, arrival, words);
      if (panels.tile_notes > 0)
        StartBulkCopy(margin.notes, panels.notes + tile * panels.tile_notes, arrival,
                      panels.tile_notes);
    }
  }

  template <typename Weigher>
  __device__ void Sweep(Shared& shared, Turn<kTeams> turn, const Shares::Part& part, unsigned parts,
                        unsigned& uses, Weigher weigher) const {
    shared.groups.Await(parts);
    const OwnRows own(shared.own[turn.team]);
    Fragment sums[kTiles] = {};
    Operand weights;
    std::array<uint64_t, 2> hidden = {};
    const auto start_scores = [&](Fragment& scores) {
      const unsigned stage = shared.tiles.Await(uses);
      hidden = shared.margins[stage].Hidden(turn.team);
      turn.Take();
      wgmma::Begin();
      own.StartScores(scores, shared.swept[stage]);
      wgmma::Commit();
    };
    const auto start_sums = [&] {
      wgmma::Begin(sums, weights);
      wgmma::Start<kAsStored, kTiles, 1>(sums, weights,
                                         shared.swept[shared.tiles.Stage(uses - 1)][0]);
      wgmma::Commit();
    };
    const auto weigh = [&](int tile, Fragment& scores) {
      panels.Mask(hidden, scores);
      weigher.Weigh(tile, shared.margins[shared.tiles.Stage(uses)].notes, scores);
    };

    {
      Fragment scores;
      start_scores(scores);
      turn.Pass();
      wgmma::Await(scores);
      weigh(part.begin, scores);
      weights = scores.Rounded();
      ++uses;
    }
#pragma unroll 1
    for (int tile = part.begin + 1; tile < part.end; ++tile, ++uses) {
      Fragment scores;
      start_scores(scores);
      start_sums();
      turn.Pass();
      wgmma::Await<1>(scores);
      weigh(tile, scores);
      wgmma::Pin(scores);
      wgmma::Await(sums, weights);
      shared.tiles.Release(uses - 1);
      weigher.Settle(sums);
      weights = scores.Rounded();
    }
    shared.groups.Release(parts);
    start_sums();
    wgmma::Await(sums, weights);
    shared.tiles.Release(uses - 1);
    StoreSums(panels, part.slot, sums);
    weigher.Finish();
  }

  TileMap own_map;
  TileMap swept_map;
  SweepPanels panels;
};

// What is swept past what. The rest is as in SweepPanels.
struct SweepInputs {
  Tensor own;
  Tensor swept;
  Tensor hidden;
  const float* notes;
  int notes_per_row;
};

// Lays out a sweep, and calls `body(loop)`, during which the memory of its slots lasts.
template <typename Body>
void WithSweep(const CudaContext& context, const SweepInputs& in, const Body& body) {
  const auto plan = [&]<typename Loop>() {
    const Shares shares(CeilDiv(in.own.rows(), Loop::kGroupRows), CeilDiv(in.swept.rows(), kSide),
                        context.multiprocessors() * Loop::kResident);
    const Tensor sums =
        in.own.EmptyLike({shares.slots() * Loop::kGroupRows, Loop::kCols}, DType::kF32);
    body(Loop{SweepPanels{Panel(in.own), Panel(in.swept), Matrix<const int64_t>(in.hidden),
                          in.notes, in.notes != nullptr ? in.notes_per_row * kSide : 0,
                          Loop::kGroupRows, shares, Matrix<float>(sums)}});
  };
  WithRowTiles(in.own.cols(), [&]<int kTiles>() {
    context.runs_sm90a() ? plan.template operator()<HopperSweep<kTiles>>()
                         : plan.template operator()<PlainSweep<kTiles>>();
  });
}

template <typename Block>
void LaunchSweep(CudaContext& context, const Block& block) {
  using Loop = decltype(block.loop);
  ForEachBlock<Loop::kThreads, Loop::kResident>(
      context,
      {block.loop.panels.shares.blocks(), 1, Loop::kThreads, sizeof(typename Block::Shared)},
      block);
}

}  // namespace reel::internal
