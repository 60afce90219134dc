// Attention's backward pass on tensor cores; walk.cuh has the tiling. Blocks that own queries
// alternate with blocks that own keys. That computes the scores twice, but needs no atomics, and
// the second to want a tile finds it in L2. Bound as the forward pass is.
#include <cuda_pipeline_primitives.h>

#include "reel/ops/attention/walk.cuh"
#include "reel/ops/internal/sum_rows.h"

namespace reel::internal {
namespace {

constexpr int kWarps = kTeamThreads / kWarpSize;

// QueryTerms, with the logarithm in base 2.
struct alignas(8) Terms {
  float log_sum;
  float out_dot_dout;
};

struct BackwardPanels : AttentionPanels {
  __device__ Terms* TermsOf(int64_t head) const { return terms + head * q.rows; }

  Panel dout, dq, dk, dv;
  // Only for softmax.
  Terms* terms;
  // Only for a bias: a row for each warp that owns queries.
  Matrix<float> dbins_by_warp;
};

// Up to a warp works out the terms of one head of one row.
struct TermsWriter : BackwardPanels {
  __device__ void operator()(int64_t index, RowLanes lanes) const {
    const auto row = static_cast<int>(index / heads);
    const auto head = static_cast<int>(index % heads);
    float dot = 0;
    lanes.ForEachPack(head_dim, [&](int64_t col) {
      const auto a = Chunk::Load(out.At(row, head * head_dim) + col);
      const auto b = Chunk::Load(dout.At(row, head * head_dim) + col);
      dot += Pack::Of(a).Dot(Pack::Of(b));
    });
    dot = RowLanes::SumInStep(dot);
    if (threadIdx.x > 0) return;
    TermsOf(head)[row] =
        row < segments.live_rows() ? Terms{log_sums[row][head] * kLog2E, dot} : Terms{};
  }
};

template <int kTiles, bool kExtras>
struct BackwardBlock : BackwardPanels {
  static constexpr int kResident = kTiles == 1 && !kExtras ? 3 : 2;

  // A block that owns queries has q and dout of its own, and meets k and v. One that owns keys has
  // them the other way round.
  struct Pair {
    Tile scored[kTiles];
    union {
      Tile weighted[kTiles];
      // A block that owns queries is done with v by the time that it sums the bias's gradient.
      WarpBins::Scratch bins[kWarps];
    };
  };
  struct Shared {
    Pair own;
    Pair met[Walk::kStages];
    Terms terms[Walk::kStages][kSide];
  };

  __device__ void operator()() const {
    auto& shared = DynamicShared<Shared>();
    const int first = static_cast<int>(blockIdx.x / 2) * kSide;
    if (blockIdx.x % 2 == 0) {
      OwnKeys(shared, first);
    } else {
      OwnQueries(shared, first);
    }
  }

  __device__ void OwnQueries(Shared& shared, int first) const {
    const auto load = [&](int stage, int row) { StartLoad(shared.met[stage], k, v, row); };
    StartLoad(shared.own, q, dout, first);
    load(0, first);
    Terms mine[2] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first + Fragment::Row(half);
      if (softmax && row < q.rows) mine[half] = TermsOf(blockIdx.y)[row];
    }

    const Walk walk(segments, q.rows, first, Walk::kQueries);
    Fragment sums[kTiles] = {};
    const int warp = static_cast<int>(threadIdx.x) / kWarpSize;
    WarpBins dbins;
    walk.Run(load, [&](int stage, const PairTile& tile, const auto& mask) {
      Pairs pairs = Differentiate(shared.own, shared.met[stage], tile, mask,
                                  [&](int half, int) { return mine[half]; });
      if (kExtras && bias.defined()) {
        __syncthreads();  // the other warps may still be reading v
        dbins.Add(pairs.dscores, tile, bias, shared.met[stage].bins[warp]);
      }
      Operand dscores = pairs.dscores.Rounded();
      BeginProducts(sums, dscores);
      StartWeightedSums(sums, dscores, shared.met[stage].scored);
      FinishProducts(sums);
    });
    Store(sums, {scale, scale}, shared.own.scored, dq, first);
    if (kExtras && bias.defined()) {
      const int64_t block = int64_t{blockIdx.x / 2} * gridDim.y + blockIdx.y;
      dbins.Store(scale * bias.factor(), bias.bins(), dbins_by_warp[block * kWarps + warp]);
    }
  }

  __device__ void OwnKeys(Shared& shared, int first) const {
    const auto load = [&](int stage, int row) {
      StartLoad(shared.met[stage], q, dout, row);
      if (!softmax || threadIdx.x >= kSide) return;
      const int query = std::min(row + static_cast<int>(threadIdx.x), q.rows - 1);
      __pipeline_memcpy_async(&shared.terms[stage][threadIdx.x], &TermsOf(blockIdx.y)[query],
                              sizeof(Terms));
    };
    StartLoad(shared.own, k, v, first);
    load(0, first);

    const Walk walk(segments, q.rows, first, Walk::kKeys);
    Fragment key_sums[kTiles] = {};
    Fragment value_sums[kTiles] = {};
    walk.Run(load, [&](int stage, const PairTile& tile, const auto& mask) {
      Pairs pairs = Differentiate(shared.own, shared.met[stage], tile, mask,
                                  [&](int, int col) { return shared.terms[stage][col]; });
      if (kExtras) tile.Drop(pairs.weights, dropout);
      Operand weights = pairs.weights.Rounded();
      Operand dscores = pairs.dscores.Rounded();
      BeginProducts(key_sums, value_sums, weights, dscores);
      StartWeightedSums(value_sums, weights, shared.met[stage].weighted);
      StartWeightedSums(key_sums, dscores, shared.met[stage].scored);
      FinishProducts(key_sums, value_sums);
    });
    const float weight_scale = softmax ? 1 : scale;
    Store(key_sums, {scale, scale}, shared.own.scored, dk, first);
    Store(value_sums, {weight_scale, weight_scale}, shared.own.weighted, dv, first);
  }

  __device__ void StartLoad(Pair& pair, const Panel& scored, const Panel& weighted,
                            int first) const {
    StartLoadTiles<kTeamThreads>(pair.scored, Head(scored, first));
    StartLoadTiles<kTeamThreads>(pair.weighted, Head(weighted, first));
  }

  // PairTerms, short of the scale, which the sums get at the end.
  struct Pairs {
    Fragment weights;
    Fragment dscores;
  };

  template <typename Mask, typename TermsAt>
  __device__ Pairs Differentiate(const Pair& own, const Pair& met, const PairTile& tile,
                                 const Mask& mask, const TermsAt& terms_at) const {
    Fragment scores;
    Fragment dweights;
    BeginProducts();
    StartScores(scores, own.scored, met.scored);
    StartScores(dweights, own.weighted, met.weighted);
    FinishProducts(scores, dweights);
    if (kExtras) tile.AddTo(scores, bias);
    if (kExtras) tile.Drop(dweights, dropout);
    mask(scores, Masked());
    if (softmax) {
      scores.ForEachWith(dweights, [&](float& score, float& dweight, int half, int col) {
        const Terms query = terms_at(half, col);
        score = Exp2(fmaf(score, scale * kLog2E, -query.log_sum));
        dweight = score * (dweight - query.out_dot_dout);
      });
    } else {
      scores.ForEachWith(dweights, [](float& score, float& dweight, int, int) {
        const SiluAt silu(score);
        score = silu.value();
        dweight *= silu.slope();
      });
    }
    return {scores, dweights};
  }
};

}  // namespace

bool TryAttendBackwardOnTensorCores(CudaContext& context, const Attention& attention,
                                    const AttentionGradients& gradients) {
  const auto& [dout, dq, dk, dv, dbins] = gradients;
  if (!SuitsTensorCores(attention) ||
      !std::ranges::all_of(std::array{dout, dq, dk, dv}, Panel::Fits)) {
    return false;
  }
  const int64_t queries = attention.kind == AttentionKind::kSoftmax ? attention.log_sums.size() : 0;
  const Tensor terms = dout.EmptyLike({queries, sizeof(Terms)}, DType::kU8);
  const int64_t tiles = CeilDiv(dout.rows(), kSide);
  const Tensor dbins_by_warp = dout.EmptyLike(
      {tiles * attention.heads * kWarps, dbins.defined() ? dbins.size() : 0}, DType::kF32);
  const BackwardPanels panels = {AttentionPanels(attention),
                                 Panel(dout),
                                 Panel(dq),
                                 Panel(dk),
                                 Panel(dv),
                                 static_cast<Terms*>(terms.raw()),
                                 Matrix<float>(dbins_by_warp)};
  ForEachRow(context, queries, attention.head_dim, TermsWriter{panels});
  WithVariant(attention, [&]<int kTiles, bool kExtras>() {
    using Block = BackwardBlock<kTiles, kExtras>;
    ForEachBlock<kTeamThreads, Block::kResident>(
        context, {2 * tiles, attention.heads, kTeamThreads, sizeof(typename Block::Shared)},
        Block{panels});
  });
  if (dbins.defined()) SumRows(dbins_by_warp, dbins);
  return true;
}

}  // namespace reel::internal
