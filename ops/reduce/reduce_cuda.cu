// A block takes one row, and is as wide as that up to kBlockThreads. Bound by memory.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/reduce/reduce_kernels.h"

namespace reel::internal {
namespace {

Grid BlockForEachRow(const Extent& x) {
  const auto threads = static_cast<unsigned>(std::clamp<int64_t>(x.cols, kWarpSize, kBlockThreads));
  return {.x = x.rows, .threads = std::bit_ceil(threads)};
}

// Combines `term(col)` over the block's row, starting from `value`.
template <typename T, typename Combine, typename Term>
__device__ T OverRow(int64_t cols, T value, Combine combine, const Term& term) {
  for (int64_t col = threadIdx.x; col < cols; col += blockDim.x) value = combine(value, term(col));
  return BlockReduce(value, combine);
}

__global__ void SumKernel(FloatMatrix x, float* sums) {
  const float sum =
      OverRow(x.cols, 0.0F, Plus(), [&](int64_t col) { return x.LoadOne(blockIdx.x, col); });
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void LargestKernel(FloatMatrix x, Matrix<int32_t> ids) {
  using Entry = Contender<float>;
  Entry taken;
  for (int64_t place = 0; place < ids.cols; ++place) {
    taken = OverRow(
        x.cols, Entry(), [](Entry a, Entry b) { return a.Versus(b); },
        [&](int64_t col) {
          const Entry next = {x.LoadOne(blockIdx.x, col), static_cast<int32_t>(col)};
          return place == 0 ? next : next.After(taken);
        });
    if (threadIdx.x == 0) ids[blockIdx.x][place] = taken.col;
  }
}

__global__ void SoftmaxKernel(bool log, FloatMatrix x, FloatMatrix dy, FloatMatrix out) {
  const int64_t row = blockIdx.x;
  const auto score = [&](int64_t col) { return x.LoadOne(row, col); };
  const float peak = OverRow(x.cols, -kInfinity<float>, Maximum(), score);
  const auto power = [&](int64_t col) { return Exp(score(col) - peak); };
  const float total = OverRow(x.cols, 0.0F, Plus(), power);
  const auto pull = [&](int64_t col) {
    return dy.LoadOne(row, col) * (log ? 1 : power(col) / total);
  };
  const float shift = dy ? OverRow(x.cols, 0.0F, Plus(), pull) : 0;
  for (int64_t col = threadIdx.x; col < x.cols; col += blockDim.x) {
    const float share = power(col) / total;
    if (dy) {
      out.StoreOne(row, col, pull(col) - share * shift);
    } else {
      out.StoreOne(row, col, log ? score(col) - peak - logf(total) : share);
    }
  }
}

}  // namespace

void SumEachRow(CudaContext& context, const Tensor& x, const Tensor& sums) {
  Launch(context, SumKernel, BlockForEachRow(Extent(x)), FloatMatrix(x), sums.data<float>());
}

void FindLargest(CudaContext& context, const Tensor& x, const Tensor& ids) {
  Launch(context, LargestKernel, BlockForEachRow(Extent(x)), FloatMatrix(x), Matrix<int32_t>(ids));
}

void RunSoftmax(CudaContext& context, const SoftmaxPass& pass) {
  Launch(context, SoftmaxKernel, BlockForEachRow(Extent(pass.x)), pass.log, FloatMatrix(pass.x),
         FloatMatrix(pass.dy), FloatMatrix(pass.out));
}

}  // namespace reel::internal
