// Attention's backward pass for short sequences; short_walk.cuh has the tiling. Blocks that own
// queries alternate with blocks that own keys. That computes the scores twice, but needs no
// atomics, and the second to want a tile finds it in L2. Bound as the forward pass is.
#include <cuda_pipeline_primitives.h>

#include "reel/ops/attention/pair_gradient.cuh"
#include "reel/ops/attention/short_walk.cuh"
#include "reel/ops/attention/warp_bins.cuh"
#include "reel/ops/internal/sum_rows.h"

namespace reel::internal {
namespace {

constexpr int kWarps = kTeamThreads / kWarpSize;

// What blocks of any width do alike.
template <typename T, bool kExtras>
struct BackwardPanels : AttentionPanels {
  __device__ PairGradient rule() const { return {softmax, scale}; }
  __device__ static int Warp() { return static_cast<int>(threadIdx.x) / kWarpSize; }

  __device__ Walk WalkFrom(int first, Role role) const {
    return {SightWith<kExtras>(), q.rows, first, role};
  }

  __device__ std::array<Terms, 2> OwnTerms(int first) const {
    if (!softmax) return {};
    return {terms.Of(blockIdx.y)[first + Fragment::Row(0)],
            terms.Of(blockIdx.y)[first + Fragment::Row(1)]};
  }

  __device__ void StartLoadTerms(Terms (&target)[kSide], int first) const {
    if (softmax && threadIdx.x < kSide)
      __pipeline_memcpy_async(&target[threadIdx.x], &terms.Of(blockIdx.y)[first + threadIdx.x],
                              sizeof(Terms));
  }

  // Turns `gradients` from those of the weights into those of the scores, and returns the weights.
  template <typename TermsAt>
  __device__ Fragment Differentiate(Fragment& scores, Fragment& gradients, const PairTile& tile,
                                    const TermsAt& terms_at) const {
    if (kExtras) tile.AddTo(scores, bias);
    if (kExtras) tile.Drop(gradients, dropout);
    tile.Mask(scores, softmax);
    const auto both_halves = [&](const PairGradient& known) {
      const Fragment weights = known.Begin(scores, terms_at);
      known.Finish(scores, gradients, terms_at);
      return weights;
    };
    return softmax ? both_halves({true, scale}) : both_halves({false, scale});
  }

  template <int kTiles>
  __device__ static void AddProduct(RowSums<T, kTiles>& result, Fragment pairs,
                                    const Tile (&met)[kTiles]) {
    Operand rounded = result.Round(pairs);
    BeginProducts(result.sums, rounded);
    StartWeightedSums<T>(result.sums, rounded, met);
    FinishProducts(result.sums);
  }

  // The factors of the sums over the scores' gradients, and of those over the weights.
  __device__ float2 score_factors() const { return {rule().score_factor(), rule().score_factor()}; }
  __device__ float2 weight_factors() const {
    return {rule().weight_factor(), rule().weight_factor()};
  }

  __device__ void StoreBins(const WarpBins& dbins, int first) const {
    if (!kExtras || !bias.defined()) return;
    const int64_t block = int64_t{first / kSide} * gridDim.y + blockIdx.y;
    dbins.Store(rule().score_factor() * bias.factor(), bias.bins(),
                dbins_by_warp[block * kWarps + Warp()]);
  }

  __device__ void PrefetchSlopes(const Panel& slopes, int first) const {
    for (int i = 0; i * kSide < head_dim; ++i) Tile::Prefetch(AnyTile(slopes, first, i));
  }

  HalfPanel dout, dq, dk, dv;
  Panel q_slopes, k_slopes, v_slopes;
  // Only for softmax.
  TermsView terms;
  // Only for a bias: a row for each warp that owns queries.
  Matrix<float> dbins_by_warp;
};

template <typename T, int kTiles, bool kExtras>
struct BackwardBlock {
  static constexpr int kResident = kTiles == 1 && !kExtras ? 3 : 2;
  static constexpr int kStages = 2;
  static constexpr int kRoles = 2;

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
    Pair met[kStages];
    Terms terms[kStages][kSide];
  };

  __device__ void operator()() const {
    auto& shared = DynamicShared<Shared>();
    const int first = static_cast<int>(blockIdx.x / kRoles) * kSide;
    if (blockIdx.x % kRoles == 0) {
      OwnKeys(shared, first);
    } else {
      OwnQueries(shared, first);
    }
  }

  __device__ void OwnQueries(Shared& shared, int first) const {
    const auto load = [&](int stage, int row) {
      StartLoad(shared.met[stage], pass.k, pass.v, row);
    };
    StartLoad(shared.own, pass.q, pass.dout, first);
    load(0, first);
    const std::array<Terms, 2> mine = pass.OwnTerms(first);

    const Walk walk = pass.WalkFrom(first, kQuery);
    pass.PrefetchSlopes(pass.q_slopes, first);
    RowSums<T, kTiles> sums;
    WarpBins dbins;
    walk.Run<kStages>(load, [&](int stage, const PairTile& tile) {
      auto [scores, gradients] = Multiply(shared.own, shared.met[stage]);
      pass.Differentiate(scores, gradients, tile, [&](int half, int) { return mine[half]; });
      if (kExtras && pass.bias.defined()) {
        __syncthreads();  // the other warps may still be reading v
        dbins.Add(gradients, tile, pass.bias, shared.met[stage].bins[pass.Warp()]);
      }
      pass.AddProduct(sums, gradients, shared.met[stage].scored);
    });
    pass.Store(sums, pass.score_factors(), shared.own.scored, pass.dq, first, pass.q_slopes);
    pass.StoreBins(dbins, first);
  }

  __device__ void OwnKeys(Shared& shared, int first) const {
    const auto load = [&](int stage, int row) {
      StartLoad(shared.met[stage], pass.q, pass.dout, row);
      pass.StartLoadTerms(shared.terms[stage], row);
    };
    StartLoad(shared.own, pass.k, pass.v, first);
    load(0, first);

    const Walk walk = pass.WalkFrom(first, kKey);
    pass.PrefetchSlopes(pass.k_slopes, first);
    pass.PrefetchSlopes(pass.v_slopes, first);
    RowSums<T, kTiles> key_sums;
    RowSums<T, kTiles> value_sums;
    walk.Run<kStages>(load, [&](int stage, const PairTile& tile) {
      auto [scores, gradients] = Multiply(shared.own, shared.met[stage]);
      Fragment exact = pass.Differentiate(scores, gradients, tile,
                                          [&](int, int col) { return shared.terms[stage][col]; });
      if (kExtras) tile.Drop(exact, pass.dropout);
      Operand weights = value_sums.Round(exact);
      Operand dscores = key_sums.Round(gradients);
      BeginProducts(key_sums.sums, value_sums.sums, weights, dscores);
      StartWeightedSums<T>(value_sums.sums, weights, shared.met[stage].weighted);
      StartWeightedSums<T>(key_sums.sums, dscores, shared.met[stage].scored);
      FinishProducts(key_sums.sums, value_sums.sums);
    });
    pass.Store(key_sums, pass.score_factors(), shared.own.scored, pass.dk, first, pass.k_slopes);
    pass.Store(value_sums, pass.weight_factors(), shared.own.weighted, pass.dv, first,
               pass.v_slopes);
  }

  __device__ void StartLoad(Pair& pair, const Panel& scored, const Panel& weighted,
                            int first) const {
    StartLoadTiles<kTeamThreads>(pair.scored, pass.Head(scored, first));
    StartLoadTiles<kTeamThreads>(pair.weighted, pass.Head(weighted, first));
  }

  // The scores, and the gradients of the weights.
  __device__ static std::array<Fragment, 2> Multiply(const Pair& own, const Pair& met) {
    std::array<Fragment, 2> products;
    BeginProducts();
    StartScores<T>(products[0], own.scored, met.scored);
    StartScores<T>(products[1], own.weighted, met.weighted);
    FinishProducts(products[0], products[1]);
    return products;
  }

  BackwardPanels<T, kExtras> pass;
};

// The widest heads leave registers for one gradient, and shared memory for one kind of the rows
// that are met. So dk and dv get a block each, and every block loads the kind that it sums second.
template <typename T>
struct BackwardBlock<T, kMostRowTiles, true> {
  static constexpr int kResident = 2;
  static constexpr int kRoles = 3;

  struct Shared {
    Tile scored[kMostRowTiles];
    Tile weighted[kMostRowTiles];
    union {
      Tile met[kMostRowTiles];
      WarpBins::Scratch bins[kWarps];
    };
    Terms terms[kSide];
  };

  __device__ void operator()() const {
    auto& shared = DynamicShared<Shared>();
    const int first = static_cast<int>(blockIdx.x / kRoles) * kSide;
    if (blockIdx.x % kRoles == 0) {
      SumScored<kKey>(shared, first);
    } else if (blockIdx.x % kRoles == 1) {
      SumScored<kQuery>(shared, first);
    } else {
      SumValues(shared, first);
    }
  }

  // dq or dk.
  template <Role kRole>
  __device__ void SumScored(Shared& shared, int first) const {
    constexpr bool kQueries = kRole == kQuery;
    const auto load = [&](int /*stage*/, int row) {
      StartLoad(shared.met, kQueries ? pass.v : pass.dout, row);
      if (!kQueries) pass.StartLoadTerms(shared.terms, row);
    };
    StartLoad(shared.scored, kQueries ? pass.q : pass.k, first);
    StartLoad(shared.weighted, kQueries ? pass.dout : pass.v, first);
    load(0, first);
    const std::array<Terms, 2> mine = pass.OwnTerms(first);

    const Walk walk = pass.WalkFrom(first, kRole);
    RowSums<T, kMostRowTiles> sums;
    WarpBins dbins;
    walk.Run<1>(load, [&](int /*stage*/, const PairTile& tile) {
      Fragment gradients = Multiply(shared.weighted, shared.met);
      Replace(shared.met, kQueries ? pass.k : pass.q, tile.first_met());
      Fragment scores = Multiply(shared.scored, shared.met);
      pass.Differentiate(scores, gradients, tile, [&](int half, int col) {
        return kQueries ? mine[half] : shared.terms[col];
      });
      pass.AddProduct(sums, gradients, shared.met);
      if (kQueries && pass.bias.defined()) {
        __syncthreads();  // the other warps may still be reading k
        dbins.Add(gradients, tile, pass.bias, shared.bins[pass.Warp()]);
      }
    });
    pass.Store(sums, pass.score_factors(), shared.scored, kQueries ? pass.dq : pass.dk, first,
               kQueries ? pass.q_slopes : pass.k_slopes);
    if (kQueries) pass.StoreBins(dbins, first);
  }

  __device__ void SumValues(Shared& shared, int first) const {
    // It has no weighted rows of its own, which leaves room for both kinds that it meets.
    const auto load = [&](int /*stage*/, int row) {
      StartLoad(shared.met, pass.q, row);
      StartLoad(shared.weighted, pass.dout, row);
      pass.StartLoadTerms(shared.terms, row);
    };
    StartLoad(shared.scored, pass.k, first);
    load(0, first);

    const Walk walk = pass.WalkFrom(first, kKey);
    RowSums<T, kMostRowTiles> sums;
    walk.Run<1>(load, [&](int /*stage*/, const PairTile& tile) {
      Fragment scores = Multiply(shared.scored, shared.met);
      Fragment unused = {};
      Fragment weights =
          pass.Differentiate(scores, unused, tile, [&](int, int col) { return shared.terms[col]; });
      tile.Drop(weights, pass.dropout);
      pass.AddProduct(sums, weights, shared.weighted);
    });
    pass.Store(sums, pass.weight_factors(), shared.scored, pass.dv, first, pass.v_slopes);
  }

  __device__ void StartLoad(Tile (&tiles)[kMostRowTiles], const Panel& panel, int first) const {
    StartLoadTiles<kTeamThreads>(tiles, pass.Head(panel, first));
  }

  __device__ void Replace(Tile (&tiles)[kMostRowTiles], const Panel& panel, int first) const {
    __syncthreads();
    StartLoad(tiles, panel, first);
    CommitLoads();
    AwaitLoads<kTeamThreads>();
  }

  __device__ static Fragment Multiply(const Tile (&own)[kMostRowTiles],
                                      const Tile (&met)[kMostRowTiles]) {
    Fragment product;
    BeginProducts();
    StartScores<T>(product, own, met);
    FinishProducts(product);
    return product;
  }

  BackwardPanels<T, true> pass;
};

}  // namespace

void AttendBackwardShort(CudaContext& context, const Attention& attention,
                         const AttentionGradients& gradients) {
  const Tensor& dbins = gradients.dbins;
  const QueryTermsTable terms(context, attention, gradients.dout);
  const int64_t tiles = CeilDiv(attention.q.rows(), kSide);
  const Tensor dbins_by_warp = attention.q.EmptyLike(
      {tiles * attention.heads * kWarps, dbins.defined() ? dbins.size() : 0}, DType::kF32);
  WithVariant(attention, [&]<typename T, int kTiles, bool kExtras>() {
    using Block = BackwardBlock<T, kTiles, kExtras>;
    ForEachBlock<kTeamThreads, Block::kResident>(
        context,
        {Block::kRoles * tiles, attention.heads, kTeamThreads, sizeof(typename Block::Shared)},
        Block{{AttentionPanels(attention), HalfPanel(gradients.dout), HalfPanel(gradients.dq),
               HalfPanel(gradients.dk), HalfPanel(gradients.dv), Panel(gradients.slopes[0]),
               Panel(gradients.slopes[1]), Panel(gradients.slopes[2]), terms.view(),
               Matrix<float>(dbins_by_warp)}});
  });
  if (dbins.defined()) SumRows(dbins_by_warp, dbins);
}

}  // namespace reel::internal
