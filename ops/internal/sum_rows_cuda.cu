// A block sums 64 columns over a band of rows, and a second launch sums the bands. Bound by memory,
// and for the second launch by latency. One block sums a lone column of no great length.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/sum_rows.h"

namespace reel::internal {
namespace {

constexpr int kMostLanes = 8;
constexpr int64_t kMostBands = 128;
constexpr int64_t kLeastBandRows = 128;

struct Task {
  explicit Task(const RowSum& sum) : in(sum.matrix), factors(sum.factors), out(sum.sum) {}

  FloatMatrix in, factors, out;
};

// Blocks along x take each task's strips of columns, and those along y the bands.
struct BandSummer {
  __device__ void operator()() const {
    __shared__ Pack sums[kBlockThreads];
    const auto& [in, factors, out] = tasks[blockIdx.x / strips];
    const int64_t col = (int64_t{blockIdx.x % strips} * blockDim.x + threadIdx.x) * Pack::kSize;
    const int64_t begin = blockIdx.y * band_rows;
    const int64_t end = col < in.cols ? std::min(begin + band_rows, in.rows) : begin;
    Pack sum = {};
    for (int64_t row = begin + threadIdx.y; row < end; row += blockDim.y)
      sum += factors ? in.Load(row, col) * factors.Load(row, col) : in.Load(row, col);

    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    sums[thread] = sum;
    for (unsigned half = kBlockThreads / 2; half >= blockDim.x; half /= 2) {
      __syncthreads();
      if (thread < half) sums[thread] += sums[thread + half];
    }
    if (threadIdx.y == 0 && col < in.cols) out.Store(blockIdx.y, col, sums[thread]);
  }

  // A lone task stands in both places.
  Task tasks[kMostRowSums];
  unsigned strips;
  int64_t band_rows;
};

struct ColumnSummer {
  static constexpr int kThreads = 1024;
  static constexpr int kBatch = 20;
  static constexpr int64_t kMostRows = 4 * kBatch * kThreads;

  static bool Suits(const RowSum& task) {
    return task.matrix.cols() == 1 && task.matrix.rows() <= kMostRows &&
           task.matrix.dtype() == DType::kF32 && !task.factors.defined();
  }

  __device__ void operator()() const {
    float sum = 0;
    ForEachLoaded<kBatch>(
        0, static_cast<int>(CeilDiv(column.rows - threadIdx.x, kThreads)),
        [&](int turn) { return *column[turn * kThreads + threadIdx.x]; },
        [&](int, float value) { sum += value; });
    sum = BlockReduce(sum, Plus());
    if (threadIdx.x == 0) out.StoreOne(0, 0, sum);
  }

  Matrix<const float> column;
  FloatMatrix out;
};

}  // namespace

void SumRows(CudaContext& context, std::span<const RowSum> sums) {
  const Tensor& matrix = sums[0].matrix;
  if (sums.size() == 1 && ColumnSummer::Suits(sums[0])) {
    ForEachBlock<ColumnSummer::kThreads>(
        context, {.threads = ColumnSummer::kThreads},
        ColumnSummer{Matrix<const float>(matrix), FloatMatrix(sums[0].sum)});
    return;
  }
  const int64_t bands = std::clamp<int64_t>(matrix.rows() / kLeastBandRows, 1, kMostBands);
  std::vector<RowSum> now(sums.begin(), sums.end());
  std::vector<RowSum> next;
  for (size_t i = 0; bands > 1 && i < sums.size(); ++i) {
    now[i].sum = matrix.EmptyLike({bands, matrix.cols()}, DType::kF32);
    next.push_back({now[i].sum, sums[i].sum});
  }
  const dim3 threads = ThreadsAcross(CeilDiv(matrix.cols(), Pack::kSize), kMostLanes);
  const int64_t strips = CeilDiv(matrix.cols(), threads.x * Pack::kSize);
  ForEachBlock(context, {strips * std::ssize(sums), bands, threads},
               BandSummer{{Task(now.front()), Task(now.back())},
                          static_cast<unsigned>(strips),
                          CeilDiv(matrix.rows(), bands)});
  if (bands > 1) SumRows(context, next);
}

}  // namespace reel::internal
