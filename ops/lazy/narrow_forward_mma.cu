// A narrow layer's forward pass; narrow.cuh has the tiling. A step takes 64 inputs through the
// steps before the product, and multiplies them. A last one brings the residual. Rows of no more
// than a strip stay where they are, prepared, while the block goes through several strips of
// outputs. Bound by memory.
#include "reel/ops/lazy/narrow.cuh"

namespace reel::internal {
namespace {

// A strip's worth, so that a norm finds all of its row.
constexpr int kForwardStages = kStripTiles;
constexpr int kForwardResident = 3;

struct ForwardShared {
  // Of even and odd strips.
  float bias[2][kStripCols];
  Tile x[kForwardStages];
  Tile weights[kForwardStages][kStripTiles];
  // Afterwards the outputs pass through these.
  Tile factor[kForwardStages];
};

struct ForwardBlock : LayerPanels {
  __device__ void operator()() const {
    auto& shared = DynamicShared<ForwardShared>();
    const int first = static_cast<int>(blockIdx.x / blocks_across) * kSide;
    const int begin = static_cast<int>(blockIdx.x % blocks_across) * span;
    const int end = std::min(begin + span, weight.rows);
    const uint64_t seed = Seed();
    auto pipeline = StartPipeline<kForwardStages>(
        [&](int step, int stage) { StartLoad(shared, first, begin, end, step, stage); });
    const RowDropout dropout(mask, seed, kept, first);
    RowNorm row_norm;
    if (norm) {
      pipeline.AwaitAll();
      row_norm = RowNorm(shared.x[0], shared.x[1], x.cols, epsilon);
    }

    for (int strip = begin; strip < end; strip += kStripCols) {
      Fragment sums[kStripTiles] = {};
      for (int step = 0; step < steps; ++step, pipeline.Release()) {
        const int stage = pipeline.Await();
        Operand rows;
        if (strip == begin) {
          rows = Prepare(shared, stage, step * kSide, row_norm, dropout);
          shared.x[stage].StoreVia(rows, strip == 0 ? saved.From(first, step * kSide) : Panel(),
                                   Reuse::kNone);
        } else {
          rows = shared.x[stage].AsOperand();
        }
        BeginProducts(sums, rows);
#pragma unroll
        for (int i = 0; i < kStripTiles; ++i)
          StartProduct<kTransposed>(sums[i], rows, shared.weights[stage][i]);
        FinishProducts(sums);
      }
      if (residual) pipeline.AwaitAll();
      Finish(shared, first, strip, shared.weights[pipeline.Stage()], sums);
    }
  }

  __device__ void StartLoad(ForwardShared& shared, int first, int begin, int end, int step,
                            int stage) const {
    const int strip = step < steps ? begin : begin + step / kForwardStages * kStripCols;
    const int depth = (step < steps ? step : stage) * kSide;
    if (step < steps) {
      shared.x[stage].StartLoad<kTeamThreads>(x.From(first, depth));
      if (factor) shared.factor[stage].StartLoad<kTeamThreads>(factor.From(first, depth));
    } else if (span == kStripCols || strip >= end) {
      if (step == steps && residual)
        StartLoadTiles<kTeamThreads>(shared.weights[stage], residual.From(first, begin));
      return;
    }
    if (depth == 0) StartLoadFloats(BiasOf(shared, strip), bias, strip, kStripCols, weight.rows);
#pragma unroll
    for (int i = 0; i < kStripTiles; ++i)
      shared.weights[stage][i].StartLoad<kTeamThreads>(weight.From(strip + i * kSide, depth));
  }

  __device__ static float* BiasOf(ForwardShared& shared, int strip) {
    return shared.bias[strip / kStripCols % 2];
  }

  __device__ void Finish(ForwardShared& shared, int first, int strip,
                         const Tile (&residuals)[kStripTiles],
                         Fragment (&sums)[kStripTiles]) const {
#pragma unroll
    for (int i = 0; i < kStripTiles; ++i) {
      if (strip + i * kSide >= weight.rows) break;
      const float* shifts = BiasOf(shared, strip) + i * kSide;
      if (bias != nullptr) sums[i].ForEach([&](float& sum, int, int col) { sum += shifts[col]; });
      if (silu_after) ApplySilu(sums[i]);
      if (residual) sums[i] += residuals[i].Get();
      shared.factor[i].StoreVia(sums[i].Rounded(), out.From(first, strip + i * kSide));
    }
  }

  __device__ Operand Prepare(const ForwardShared& shared, int stage, int depth,
                             const RowNorm& row_norm, const RowDropout& dropout) const {
    Fragment values = shared.x[stage].Get();
    if (norm) row_norm.Apply(values);
    if (silu) ApplySilu(values);
    if (factor) values *= shared.factor[stage].Get();
    dropout.Apply(values, depth);
    return values.Rounded();
  }

  Panel residual, out;
  // Where the prepared rows go, if anywhere.
  Panel saved;
  // For each strip. With more strips than one, there are as many as stages.
  int steps;
  // The outputs of a block.
  int span;
  unsigned blocks_across;
};

}  // namespace

void ApplyNarrow(CudaContext& context, const FusedLayer& layer, const Tensor& out) {
  constexpr int64_t kMostSpan = 4 * kStripCols;
  const LayerPanels panels(layer);
  const int64_t row_tiles = CeilDiv(out.rows(), kSide);
  const bool stays = panels.x.cols <= kStripCols && out.cols() > kStripCols &&
                     !layer.residual.defined() && row_tiles >= context.multiprocessors();
  const int64_t span = stays ? kMostSpan : kStripCols;
  const int64_t blocks_across = CeilDiv(out.cols(), span);
  ForEachBlock<kTeamThreads, kForwardResident>(
      context, {row_tiles * blocks_across, 1, kTeamThreads, sizeof(ForwardShared)},
      ForwardBlock{
          panels, Panel(layer.residual), Panel(out),
          layer.steps.ChangeX() ? panels.multiplied : Panel(),
          stays || panels.norm ? kForwardStages : static_cast<int>(CeilDiv(panels.x.cols, kSide)),
          static_cast<int>(span), static_cast<unsigned>(blocks_across)});
}

}  // namespace reel::internal
