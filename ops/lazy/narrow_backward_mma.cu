// The gradients of a narrow layer's inputs; narrow.cuh has the tiling. A step multiplies the
// incoming gradient of 64 outputs. For a SiLU after the product it first computes their sums again,
// which is cheaper than having saved them. The last steps bring what the way back from the product
// needs. Bound by memory.
#include "reel/ops/lazy/narrow.cuh"

namespace reel::internal {
namespace {

constexpr int kBackwardStages = 3;
constexpr int kBackwardResident = 3;

using Strip = Tile[kStripTiles];

struct BackwardShared {
  Tile dout[kBackwardStages];
  // The weights of a step, or a strip of some rows.
  Strip strips[kBackwardStages];
  float bias[kBackwardStages][kSide];
};

// What the last steps bring, and which of them brings what: x, a factor or more of the
// gradient, and what dx held.
struct Tail {
  int Add(const Panel& panel) {
    panels[count] = panel;
    return count++;
  }

  Panel panels[kBackwardStages];
  int count = 0;
  int x = -1;
  int factor = -1;
  int more = -1;
  int before = -1;
};

struct BackwardBlock : LayerPanels {
  __device__ void operator()() const {
    auto& shared = DynamicShared<BackwardShared>();
    const int first = static_cast<int>(blockIdx.x / strips) * kSide;
    const int strip = static_cast<int>(blockIdx.x % strips) * kStripCols;
    const int begin = silu_after ? 1 : 0;
    const int end = begin + (weight.rows + kSide - 1) / kSide;

    const uint64_t seed = Seed();
    auto pipeline = StartPipeline<kBackwardStages>([&](int step, int stage) {
      if (step >= end + tail.count) return;
      Panel source = multiplied.From(first);
      if (step >= end) {
        source = tail.panels[step - end].From(first, strip);
      } else if (step >= begin) {
        const int output = (step - begin) * kSide;
        source = weight.From(output, strip);
        shared.dout[stage].StartLoad<kTeamThreads>(dout.From(first, output));
        if (silu_after) StartLoadFloats(shared.bias[stage], bias, output, kSide, weight.rows);
      }
      StartLoadTiles<kTeamThreads>(shared.strips[stage], source);
    });
    for (int i = 0; i < kStripTiles; ++i)
      Tile::Prefetch(factor_slopes.AnyFrom(first, strip + i * kSide));
    const RowDropout dropout(mask, seed, kept, first);

    Fragment sums[kStripTiles] = {};
    if (silu_after) {
      MultiplyThroughSilu(shared, pipeline, first, end, sums);
    } else {
      for (int step = 0; step < end; ++step, pipeline.Release()) {
        const int stage = pipeline.Await();
        Operand incoming = shared.dout[stage].AsOperand();
        Multiply(incoming, shared.strips[stage], sums);
      }
    }

    Finish(shared, pipeline.AwaitAll(), dropout, first, strip, sums);
  }

  // Takes `sums` from the product back to x. The tail's first step is in `stage`.
  __device__ void Finish(BackwardShared& shared, int stage, const RowDropout& dropout, int first,
                         int strip, Fragment (&sums)[kStripTiles]) const {
    const auto brought = [&](int step) -> Strip& {
      return shared.strips[(stage + step) % kBackwardStages];
    };
    RowNorm row_norm;
    if (norm) row_norm = RowNorm(brought(tail.x)[0], brought(tail.x)[1], x.cols, epsilon);
#pragma unroll
    for (int i = 0; i < kStripTiles; ++i) {
      const int col = strip + i * kSide;
      if (tail.more >= 0) sums[i] += brought(tail.more)[i].Get();
      dropout.Apply(sums[i], col);
      if (!silu && !factor) continue;
      Fragment input = brought(tail.x)[i].Get();
      if (norm) row_norm.Apply(input);
      ThroughGate(input, factor ? &brought(tail.factor)[i] : nullptr, first, col, sums[i]);
    }
    if (norm) ThroughNorm(row_norm, brought(tail.x), sums);
#pragma unroll
    for (int i = 0; i < kStripTiles; ++i) {
      if (tail.before >= 0) sums[i] += brought(tail.before)[i].Get();
      shared.dout[i].StoreVia(sums[i].Rounded(), dx.From(first, strip + i * kSide));
    }
  }

  __device__ static void Multiply(Operand& incoming, const Strip& weights,
                                  Fragment (&sums)[kStripTiles]) {
    BeginProducts(sums, incoming);
    StartWeightedSums(sums, incoming, weights);
    FinishProducts(sums);
  }

  template <typename Pipeline>
  __device__ void MultiplyThroughSilu(BackwardShared& shared, Pipeline& pipeline, int first,
                                      int end, Fragment (&sums)[kStripTiles]) const {
    pipeline.Await();
    Operand rows[] = {shared.strips[0][0].AsOperand(), shared.strips[0][1].AsOperand()};
    pipeline.Release();
    for (int step = 1; step < end; ++step, pipeline.Release()) {
      const int stage = pipeline.Await();
      Fragment slopes;
      BeginProducts(rows);
      StartScores(slopes, rows, shared.strips[stage]);
      FinishProducts(slopes);
      slopes.ForEach(
          [&](float& sum, int, int col) { sum = SiluAt(sum + shared.bias[stage][col]).slope(); });
      slopes *= shared.dout[stage].Get();
      Operand incoming = slopes.Rounded();
      shared.dout[stage].StoreVia(incoming, dsums.From(first, (step - 1) * kSide), Reuse::kNone);
      Multiply(incoming, shared.strips[stage], sums);
    }
  }

  // Takes `gradient` back through factor * silu(input). Either may be absent.
  __device__ void ThroughGate(Fragment& input, Tile* factors, int first, int col,
                              Fragment& gradient) const {
    if (silu) {
      input.ForEachWith(gradient, [](float& value, float& dy, int, int) {
        const SiluAt at(value);
        value = dy * at.value();
        dy *= at.slope();
      });
    } else {
      input *= gradient;
    }
    if (factors == nullptr) return;
    gradient *= factors->Get();
    factors->StoreVia(input.Rounded(), dfactor.From(first, col), factor_slopes.AnyFrom(first, col));
  }

  // The rule is in norm_kernels.h. Beyond a row's end, the gradients are zero.
  __device__ void ThroughNorm(const RowNorm& row_norm, const Strip& inputs,
                              Fragment (&gradients)[kStripTiles]) const {
    Fragment normalized[kStripTiles];
    float shift[2] = {};
    float slope[2] = {};
#pragma unroll
    for (int i = 0; i < kStripTiles; ++i) {
      normalized[i] = inputs[i].Get();
      row_norm.Apply(normalized[i]);
      gradients[i].ForEachWith(normalized[i], [&](float dy, float y, int half, int) {
        shift[half] += dy;
        slope[half] += dy * y;
      });
    }
    const float share = 1 / static_cast<float>(x.cols);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      shift[half] = RowReduce(shift[half], Plus()) * -share * row_norm.factor(half);
      slope[half] = RowReduce(slope[half], Plus()) * -share * row_norm.factor(half);
    }
#pragma unroll
    for (int i = 0; i < kStripTiles; ++i) {
      gradients[i].ForEachWith(normalized[i], [&](float& dy, float y, int half, int) {
        dy = fmaf(dy, row_norm.factor(half), fmaf(y, slope[half], shift[half]));
      });
    }
  }

  Panel dout, dsums, dx, dfactor, factor_slopes;
  Tail tail;
  unsigned strips;
};

}  // namespace

void ApplyNarrowBackward(CudaContext& context, const FusedLayer& layer,
                         const LayerGradients& gradients) {
  const LayerPanels panels(layer);
  Tail tail;
  if (panels.norm || panels.silu || panels.factor) tail.x = tail.Add(panels.x);
  if (panels.factor) tail.factor = tail.Add(panels.factor);
  if (gradients.dmultiplied.defined()) tail.more = tail.Add(Panel(gradients.dmultiplied));
  if (gradients.dx.before.defined()) tail.before = tail.Add(Panel(gradients.dx.before));
  const int64_t strips = CeilDiv(panels.x.cols, kStripCols);
  ForEachBlock<kTeamThreads, kBackwardResident>(
      context, {CeilDiv(panels.x.rows, kSide) * strips, 1, kTeamThreads, sizeof(BackwardShared)},
      BackwardBlock{panels, Panel(gradients.dout), Panel(gradients.dsums),
                    Panel(gradients.dx.after), Panel(gradients.dfactor.tensor),
                    Panel(gradients.dfactor.slopes), tail, static_cast<unsigned>(strips)});
}

}  // namespace reel::internal
