// A chain with a small layer, as one op on the CPU. Each thread takes its share of the rows through
// all of the chain a tile at a time, so what passes between the steps never leaves its cache.
#include <string>
#include <vector>

#include "reel/autograd/tape.h"
#include "reel/core/internal/cpu_kernel.h"
#include "reel/core/profile.h"
#include "reel/ops/internal/lazy_chain.h"
#include "reel/ops/internal/normalized_row_cpu.h"
#include "reel/ops/internal/row_steps_cpu.h"
#include "reel/ops/internal/shared_sum_cpu.h"
#include "reel/ops/internal/small_gemm_cpu.h"

namespace reel::internal {
namespace {

constexpr int64_t kTileRows = 128;
constexpr int64_t kLeastRowsOfShare = 32;

// What the backward pass needs.
struct TiledLayer {
  int64_t MostShares() const { return multiplied.rows() / kLeastRowsOfShare; }

  RowSteps steps;
  // The result of the steps.
  Tensor multiplied;
  Tensor weight;
  // Of the SiLU after the layer, if there is one and it is recorded.
  Tensor slopes;
};

struct TiledGradients {
  Gradient::Update dx;
  Tensor dfactor;
  // These two are undefined if nothing needs them.
  Tensor dweight;
  Tensor dbias;
};

HostBlock<const float> ToRead(HostBlock<float> block) { return {block.data, block.stride}; }

// Calls `body(share, tile, whether it is the share's first)`.
template <typename Body>
void ForEachTile(const CpuContext& context, const TiledLayer& layer, const Body& body) {
  const int64_t rows = layer.multiplied.rows();
  const int64_t shares = SharesOfSum(context, layer.MostShares());
  ParallelFor(context, shares, rows / shares * layer.weight.size() / 16, [&](int64_t share) {
    const auto [begin, end] = EvenPart(rows, shares, share);
    for (int64_t first = begin; first < end; first += kTileRows)
      body(share, RowRange{first, std::min(first + kTileRows, end)}, first == begin);
  });
}

// `slopes` may be null.
void Activate(float* values, int64_t count, float* slopes) {
  if (slopes == nullptr) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) values[i] = SiluValue(values[i]);
    return;
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const float sum = values[i];
    values[i] = SiluValue(sum);
    slopes[i] = SiluSlope(sum);
  }
}

void Forward(const CpuContext& context, const TiledLayer& layer, const Chain& chain,
             const Tensor& result) {
  const HostSteps steps(layer.steps);
  const bool has_steps = layer.steps.ChangeX();
  const Matrix<float> multiplied(layer.multiplied);
  const Matrix<const float> weight(layer.weight);
  const float* bias = chain.bias.data<float>();
  const Matrix<const float> residual(chain.residual);
  const Matrix<float> slopes(layer.slopes);
  const Matrix<float> out(result);
  ForEachTile(context, layer, [&](int64_t /*share*/, RowRange tile, bool /*first*/) {
    if (has_steps) steps.Apply(tile, From(multiplied, tile.begin));
    SmallGemm({.size = {tile.size(), weight.rows, weight.cols},
               .a = ToRead(From(multiplied, tile.begin)),
               .b = {weight.data, weight.stride, true},
               .out = From(out, tile.begin),
               .start = {bias, 0}});
    if (chain.silu_after) Activate(out[tile.begin], tile.size() * out.cols, slopes[tile.begin]);
    for (int64_t row = tile.begin; residual.data != nullptr && row < tile.end; ++row)
      AddScaled(residual[row], 1.0F, out.cols, out[row]);
  });
}

// Fills `products`, whose rows have no gaps, with `count` rows of a times b, element by element.
void MultiplyRows(HostBlock<const float> a, HostBlock<const float> b, int64_t count,
                  HostBlock<float> products) {
  for (int64_t row = 0; row < count; ++row) {
    const float* left = a.From(row, 0).data;
    const float* right = b.From(row, 0).data;
    float* product = products.From(row, 0).data;
#pragma omp simd
    for (int64_t i = 0; i < products.stride; ++i) product[i] = left[i] * right[i];
  }
}

void Backward(const CpuContext& context, const TiledLayer& layer, const Tensor& dresult,
              const TiledGradients& gradients) {
  const HostSteps steps(layer.steps);
  const HostSteps::Gradients dsteps = {.dx_before = Matrix<const float>(gradients.dx.before),
                                       .dx = Matrix<float>(gradients.dx.after),
                                       .dfactor = Matrix<float>(gradients.dfactor)};
  const Matrix<const float> multiplied(layer.multiplied);
  const Matrix<const float> weight(layer.weight);
  const Matrix<const float> slopes(layer.slopes);
  const Matrix<const float> dout(dresult);
  const SharedSum<float> dweight(context, gradients.dweight, layer.MostShares());
  const SharedSum<float> dbias(context, gradients.dbias, layer.MostShares());
  const int64_t in = weight.cols;
  const int64_t out = weight.rows;
  const Tensor scratch = dresult.EmptyLike({dweight.shares(), kTileRows * (in + out)}, DType::kF32);
  const Matrix<float> by_share(scratch);
  const std::vector<float> ones(kTileRows, 1);

  ForEachTile(context, layer, [&](int64_t share, RowRange tile, bool first) {
    const HostBlock<float> dmultiplied = {by_share[share], in};
    HostBlock<const float> dsums = From(dout, tile.begin);
    if (slopes.data != nullptr) {
      const HostBlock<float> sloped = {by_share[share] + kTileRows * in, out};
      MultiplyRows(dsums, From(slopes, tile.begin), tile.size(), sloped);
      dsums = ToRead(sloped);
    }
    HostGemm({tile.size(), in, out}, dsums, From(weight, 0), dmultiplied, false);
    steps.ApplyBackward(tile, dmultiplied, dsteps);
    if (gradients.dweight.defined()) {
      HostGemm({out, in, tile.size()}, {dsums.data, dsums.stride, true},
               From(multiplied, tile.begin), dweight[share], !first);
    }
    if (gradients.dbias.defined())
      HostGemm({1, out, tile.size()}, {ones.data(), kTileRows}, dsums, dbias[share], !first);
  });
  dweight.Finish();
  dbias.Finish();
}

const CpuContext& ContextOfCpu() {
  return static_cast<CpuContext&>(Context::For(Device::Cpu()).backend());
}

}  // namespace

bool FusesTiles(const Chain& chain) {
  // Each tile passes over the weight and its gradient, so those must stay in the cache too.
  constexpr int64_t kMostWeights = int64_t{1} << 16;
  const Tensor& weight = chain.weight;
  const int64_t rows = chain.x.rows();
  return rows >= 2 * kLeastRowsOfShare && IsLayerInHostFloats(chain) && weight.size() > 0 &&
         weight.size() <= kMostWeights && SuitsSmallGemm({rows, weight.rows(), weight.cols()});
}

Tensor FusedTiles(const Chain& chain) {
  const std::string name = NameOf(chain);
  const TraceScope trace(name);
  TiledLayer layer = {.steps = StepsOf(chain), .weight = chain.weight};
  const Tensor& x = layer.steps.x;
  const Tensor inputs[] = {x, layer.steps.factor, chain.weight, chain.bias, chain.residual};
  Tensor out = x.EmptyLike({x.rows(), chain.weight.rows()}, DType::kF32);
  layer.multiplied = layer.steps.ChangeX() ? x.EmptyLike() : x;
  if (chain.silu_after && Tape::Recording(inputs) != nullptr) layer.slopes = out.EmptyLike();
  Forward(ContextOfCpu(), layer, chain, out);

  // That frees x, and leaves the backward pass its shape.
  if (!layer.steps.NeedX()) layer.steps.x = layer.multiplied;
  Record(name, out, inputs,
         [layer](const Tensor& dout, Gradient& dx, Gradient& dfactor, Gradient& dweight,
                 Gradient& dbias, Gradient& dresidual) {
           Backward(ContextOfCpu(), layer, dout,
                    {.dx = dx.Rewrite(),
                     .dfactor = layer.steps.factor.defined() ? dfactor.Overwrite() : Tensor(),
                     .dweight = dweight ? dweight.Overwrite() : Tensor(),
                     .dbias = dbias ? dbias.Overwrite().Reshape({1, dout.cols()}) : Tensor()});
           dresidual.Add(dout);
         });
  return out;
}

}  // namespace reel::internal
