// Attention's forward pass for short sequences; short_walk.cuh has the tiling. Short sequences are
// bound by the latency of their first loads, and long ones by how fast L2 delivers keys and values.
#include "reel/ops/attention/short_walk.cuh"
#include "reel/ops/internal/mma/online_softmax.cuh"

namespace reel::internal {
namespace {

template <typename T, int kTiles, bool kExtras>
struct ForwardBlock : AttentionPanels {
  static constexpr int kResident = kTiles == 1 && !kExtras ? 4 : 2;
  static constexpr int kStages = kTiles == kMostRowTiles ? 1 : 2;

  struct Shared {
    Tile q[kTiles];
    Tile k[kStages][kTiles];
    Tile v[kStages][kTiles];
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
    const Walk walk(SightWith<kExtras>(), q.rows, first, kQuery);

    RowSums<T, kTiles> result;
    auto& sums = result.sums;
    OnlineSoftmax<T> online(scale);
    walk.Run<kStages>(load, [&](int stage, const PairTile& tile) {
      Fragment scores;
      BeginProducts();
      StartScores<T>(scores, shared.q, shared.k[stage]);
      FinishProducts(scores);
      if (kExtras) tile.AddTo(scores, bias);
      tile.Mask(scores, softmax);
      const auto drop_and_round = [&](Fragment exact) {
        if (kExtras) tile.Drop(exact, dropout);
        return result.Round(exact);
      };
      Operand weights;
      if (softmax) {
        weights = online.Weigh(scores, sums);
        if (kExtras && dropout.on()) weights = drop_and_round(Fragment::Of<T>(weights));
      } else {
        ApplySilu(scores);
        weights = drop_and_round(scores);
      }
      BeginProducts(sums, weights);
      StartWeightedSums<T>(sums, weights, shared.v[stage]);
      FinishProducts(sums);
    });

    float factors[] = {scale, scale};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (!softmax) break;
      const int row = first + Fragment::Row(half);
      const float total = online.Total(half);
      const bool live = walk.mask().IsLive(half);
      factors[half] = live ? 1 / total : 0;
      if (live) log_sums[row][blockIdx.y] = (online.shift(half) + log2f(total)) / kLog2E;
    }
    Store(result, {factors[0], factors[1]}, shared.q, out, first);
  }
};

}  // namespace

void AttendShort(CudaContext& context, const Attention& attention) {
  WithVariant(attention, [&]<typename T, int kTiles, bool kExtras>() {
    using Block = ForwardBlock<T, kTiles, kExtras>;
    ForEachBlock<kTeamThreads, Block::kResident>(
        context,
        {CeilDiv(attention.q.rows(), kSide), attention.heads, kTeamThreads,
         sizeof(typename Block::Shared)},
        Block{AttentionPanels(attention)});
  });
}

}  // namespace reel::internal
