// A fused layer's forward pass; layer.cuh has the tiling. A step takes 64 inputs through the steps
// before the product, and multiplies them. A last one brings the residual. Bound by memory.
#include "reel/ops/lazy/layer.cuh"

namespace reel::internal {
namespace {

using mma::Fragment;
using mma::kSide;
using mma::kTeamThreads;
using mma::Panel;
using mma::Tile;

// A strip's worth, so that a norm finds all of its row.
constexpr int kStages = kStripTiles;
constexpr int kResident = 3;

struct Shared {
  float bias[kStripCols];
  Tile x[kStages];
  Tile weights[kStages][kStripTiles];
  // A launch without a factor leaves these out.
  Tile factor[kStages];
};

struct ForwardBlock : LayerPanels {
  __device__ void operator()() const {
    auto& shared = mma::DynamicShared<Shared>();
    const int first = static_cast<int>(blockIdx.x / strips) * kSide;
    const int strip = static_cast<int>(blockIdx.x % strips) * kStripCols;
    const int steps = norm ? kStages : (x.cols + kSide - 1) / kSide;

    mma::StartLoad(shared.bias, bias, strip, kStripCols, weight.rows);
    auto pipeline = mma::StartPipeline<kStages>([&](int step, int stage) {
      const int depth = step * kSide;
      if (step < steps) {
        shared.x[stage].StartLoad<kTeamThreads>(x.From(first, depth));
        if (factor) shared.factor[stage].StartLoad<kTeamThreads>(factor.From(first, depth));
#pragma unroll
        for (int i = 0; i < kStripTiles; ++i)
          shared.weights[stage][i].StartLoad<kTeamThreads>(weight.From(strip + i * kSide, depth));
      } else if (step == steps && residual) {
        mma::StartLoad<kTeamThreads>(shared.weights[stage], residual.From(first, strip));
      }
    });
    const RowDropout dropout(mask, kept, first);
    RowNorm row_norm;
    if (norm) {
      pipeline.AwaitAll();
      row_norm = RowNorm(shared.x[0], shared.x[1], x.cols, epsilon);
    }

    Fragment sums[kStripTiles] = {};
    for (int step = 0; step < steps; ++step) {
      const int stage = pipeline.StageOf(step);
      pipeline.Await();
      mma::Operand rows = Prepare(shared, stage, step * kSide, row_norm, dropout);
      mma::BeginProducts(sums, rows);
#pragma unroll
      for (int i = 0; i < kStripTiles; ++i)
        mma::StartProduct<mma::kTransposed>(sums[i], rows, shared.weights[stage][i]);
      mma::FinishProducts(sums);
      if (saves && strip == 0)
        shared.x[stage].StoreVia(rows, multiplied.From(first, step * kSide), Reuse::kNone);
      pipeline.Release();
    }

    pipeline.AwaitAll();
#pragma unroll
    for (int i = 0; i < kStripTiles; ++i) {
      if (strip + i * kSide >= weight.rows) break;
      sums[i].ForEach([&](float& sum, int, int col) { sum += shared.bias[i * kSide + col]; });
      if (silu_after) mma::ApplySilu(sums[i]);
      if (residual) sums[i] += shared.weights[pipeline.StageOf(steps)][i].Get();
      shared.x[i].StoreVia(sums[i].Rounded(), out.From(first, strip + i * kSide));
    }
  }

  __device__ mma::Operand Prepare(const Shared& shared, int stage, int depth,
                                  const RowNorm& row_norm, const RowDropout& dropout) const {
    Fragment values = shared.x[stage].Get();
    if (norm) row_norm.Apply(values);
    if (silu) mma::ApplySilu(values);
    if (factor) values *= shared.factor[stage].Get();
    dropout.Apply(values, depth);
    return values.Rounded();
  }

  Panel residual, out;
  bool saves;
  unsigned strips;
};

}  // namespace

void ApplyFused(CudaContext& context, const FusedLayer& layer, const Tensor& residual,
                const Tensor& out) {
  const int64_t strips = CeilDiv(out.cols(), kStripCols);
  const int shared_bytes = layer.input.factor.defined() ? sizeof(Shared) : offsetof(Shared, factor);
  ForEachBlock<kTeamThreads, kResident>(
      context, {CeilDiv(out.rows(), kSide) * strips, 1, kTeamThreads, shared_bytes},
      ForwardBlock{LayerPanels(layer), Panel::Of(residual), Panel::Of(out),
                   layer.multiplied.defined() && !layer.input.IsPlain(),
                   static_cast<unsigned>(strips)});
}

}  // namespace reel::internal
