// LayerNorm with a scale and a shift, in one pass. Rows are shared as for RowSteps. In the backward
// pass a block takes many of them, and keeps their sums for the two parameters. Bound by memory.
#include "reel/ops/internal/row_steps.cuh"
#include "reel/ops/internal/sum_rows.h"

namespace reel::internal {
namespace {

__device__ Pack PackAt(const float* vector, int col, bool inside) {
  return inside ? Pack::Of(Vector<float, Pack::kSize>::Load(vector + col)) : Pack();
}

template <int kLanes, int kCount>
struct AffineForward : StepPanels {
  __device__ void operator()() const {
    const auto row = static_cast<int>(blockIdx.x * (kBlockThreads / kLanes) + threadIdx.x / kLanes);
    const RowShare<kCount> share(kLanes, row, 0, row < x.rows ? x.cols : 0);
    auto chunks = share.Load(x);
    const Normalizer normalize = NormalizerOf(share, chunks);
    share.ForEach([&](int i) {
      chunks[i] = (normalize(chunks[i]) * PackAt(weight, share.Col(i), share.Has(i)) +
                   PackAt(bias, share.Col(i), share.Has(i)))
                      .template As<BFloat16>();
    });
    share.Store(out, chunks);
  }

  const float* weight;
  const float* bias;
  Panel out;
};

template <int kLanes, int kCount>
struct AffineBackward : BackwardSteps {
  static constexpr int kThreads = 1024 / kCount;
  static constexpr int kRows = kThreads / kLanes;
  using Values = RowShare<kCount>::Values;

  __device__ void operator()() const {
    Values by_weight({});
    Values by_bias({});
    for (auto first = static_cast<int>(blockIdx.x) * kRows; first < x.rows;
         first += gridDim.x * kRows) {
      const int row = first + static_cast<int>(threadIdx.x) / kLanes;
      const RowShare<kCount> share(kLanes, row, 0, row < x.rows ? x.cols : 0);
      const auto xs = share.Load(x);
      Values gradients(share.Load(dy));
      const Normalizer normalize = NormalizerOf(share, xs);
      share.ForEach([&](int i) {
        by_weight.packs[i] += gradients[i] * normalize(xs[i]);
        by_bias.packs[i] += gradients[i];
        gradients.packs[i] = gradients[i] * PackAt(weight, share.Col(i), share.Has(i));
      });
      ThroughNorm(share, xs, normalize, gradients);
      Finish(share, share.Load(before), gradients);
    }
    AddUp(by_weight, sums[blockIdx.x]);
    AddUp(by_bias, sums[blockIdx.x] + x.cols);
  }

  // Over the block's rows.
  __device__ void AddUp(const Values& mine, float* totals) const {
    constexpr int kCols = kLanes * kCount * Pack::kSize;
    alignas(kVectorBytes) __shared__ float all[kRows][kCols];
    const RowShare<kCount> share(kLanes, 0, 0, kCols);
    __syncthreads();
    share.ForEach([&](int i) {
      mine[i].template As<float>().Store(all[threadIdx.x / kLanes] + share.Col(i));
    });
    __syncthreads();
    for (auto col = static_cast<int>(threadIdx.x); col < x.cols; col += kThreads) {
      float total = 0;
#pragma unroll 8
      for (int row = 0; row < kRows; ++row) total += all[row][col];
      totals[col] = total;
    }
  }

  Panel dy;
  const float* weight;
  Matrix<float> sums;
};

}  // namespace

void NormalizeAffine(CudaContext& context, const AffineNorm& norm, const Tensor& out) {
  WithRowShare(out.cols(), [&]<int kLanes, int kCount>() {
    ForEachBlock(context, {.x = CeilDiv(out.rows(), kBlockThreads / kLanes)},
                 AffineForward<kLanes, kCount>{StepPanels({.x = norm.x, .norm = norm.rule}),
                                               norm.weight.data<float>(), norm.bias.data<float>(),
                                               Panel(out)});
  });
}

void NormalizeAffineBackward(CudaContext& context, const AffineNorm& norm, const Tensor& dy,
                             const Gradient::Update& dx, const Tensor& dweight,
                             const Tensor& dbias) {
  WithRowShare(dy.cols(), [&]<int kLanes, int kCount>() {
    using Block = AffineBackward<kLanes, kCount>;
    const int64_t blocks =
        std::min<int64_t>(CeilDiv(dy.rows(), Block::kRows), context.multiprocessors());
    const Tensor sums = dy.EmptyLike({blocks, 2 * dy.cols()}, DType::kF32);
    ForEachBlock<Block::kThreads>(context, {blocks, 1, Block::kThreads},
                                  Block{{{.x = norm.x, .norm = norm.rule}, {dx}},
                                        Panel(dy),
                                        norm.weight.data<float>(),
                                        Matrix<float>(sums)});
    SumRows({{sums.Columns(0, dy.cols()), dweight}, {sums.Columns(dy.cols(), sums.cols()), dbias}});
  });
}

}  // namespace reel::internal
