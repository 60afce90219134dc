// Attention's forward pass on tensor cores; walk.cuh has the tiling. Short sequences are bound by
// the latency of their first loads, and long ones by how fast L2 delivers keys and values.
#include "reel/ops/attention/walk.cuh"

namespace reel::internal {
namespace {

template <int kTiles, bool kExtras>
struct ForwardBlock : AttentionPanels {
  static constexpr int kResident = kTiles == 1 && !kExtras ? 4 : 2;

  struct Shared {
    Tile q[kTiles];
    Tile k[Walk::kStages][kTiles];
    Tile v[Walk::kStages][kTiles];
  };

  __device__ void operator()() const {
    auto& shared = DynamicShared<Shared>();
    const int first = static_cast<int>(blockIdx.x) * kSide;
    const auto load = [&](int stage, int row) {
      StartLoadTiles<kTeamThreads>(shared.k[stage], Head(k, row));
      StartLoadTiles<kTeamThreads>(shared.v[stage], Head(v, row));
    };
    StartLoadTiles<kTeamThreads>(shared.q, Head(q, first));
    load(0, first);
    const Walk walk(segments, q.rows, first, Walk::kQueries);

    Fragment sums[kTiles] = {};
    RunningSoftmax running(scale);
    walk.Run(load, [&](int stage, const PairTile& tile, const auto& mask) {
      Fragment scores;
      BeginProducts();
      StartScores(scores, shared.q, shared.k[stage]);
      FinishProducts(scores);
      if (kExtras) tile.AddTo(scores, bias);
      mask(scores, Masked());
      Operand weights;
      if (softmax) {
        weights = running.Weigh(scores, sums);
      } else {
        ApplySilu(scores);
        weights = scores.Rounded();
      }
      if (kExtras && dropout.on()) {
        Fragment kept = Fragment::Of(weights);
        tile.Drop(kept, dropout);
        weights = kept.Rounded();
      }
      BeginProducts(sums, weights);
      StartWeightedSums(sums, weights, shared.v[stage]);
      FinishProducts(sums);
    });

    float factors[] = {scale, scale};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (!softmax) break;
      const int row = first + Fragment::Row(half);
      const float total = running.Total(half);
      const bool live = walk.IsLive(half);
      factors[half] = live ? 1 / total : 0;
      if (live) log_sums[row][blockIdx.y] = (running.shift(half) + log2f(total)) / kLog2E;
    }
    Store(sums, factors, shared.q, out, first);
  }
};

}  // namespace

bool TryAttendOnTensorCores(CudaContext& context, const Attention& attention) {
  if (!SuitsTensorCores(attention)) return false;
  WithVariant(attention, [&]<int kTiles, bool kExtras>() {
    using Block = ForwardBlock<kTiles, kExtras>;
    ForEachBlock<kTeamThreads, Block::kResident>(
        context,
        {CeilDiv(attention.q.rows(), kSide), attention.heads, kTeamThreads,
         sizeof(typename Block::Shared)},
        Block{AttentionPanels(attention)});
  });
  return true;
}

}  // namespace reel::internal
