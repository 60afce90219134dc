// A block turns one row of scores into its gradient, in two passes: one for the softmax's
// normaliser, and one, served by the caches, that writes. The first threads each look after one
// target as well. Bound by the memory traffic of the tile.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/loss/loss_kernels.h"

namespace reel::internal {
namespace {

constexpr int64_t kLeastThreads = SparseTargets::kMaxEntries;
constexpr int kMostThreads = 1024;
// L2 has room for that many from every multiprocessor.
constexpr int64_t kMostPrefetchedItems = 40'000;

// Long rows get large blocks, so that few are in progress at once and the caches can hold them.
unsigned ThreadsFor(int64_t items) {
  constexpr int64_t kScoresPerThread = 32;
  return std::bit_ceil(static_cast<unsigned>(
      std::clamp<int64_t>(items / kScoresPerThread, kLeastThreads, kMostThreads)));
}

// A sum of exponentials, held as sum * exp(peak) so that it cannot overflow.
struct ExpSum {
  __device__ static ExpSum Of(const Pack& logits) {
    ExpSum result;
#pragma unroll
    for (int i = 0; i < Pack::kSize; ++i) result.peak = fmaxf(result.peak, logits[i]);
    result.sum = Pack::Generate([&](int i) { return Exp(logits[i] - result.peak); }).Sum();
    return result;
  }

  __device__ ExpSum operator+(const ExpSum& other) const {
    const float both = fmaxf(peak, other.peak);
    return {both, sum * Exp(peak - both) + other.sum * Exp(other.peak - both)};
  }

  // Finite, so that masked logits never give infinity minus infinity.
  float peak = -1e30F;
  float sum = 0;
};

// What the threads of a row add up.
struct RowSums {
  __device__ RowSums operator+(const RowSums& other) const {
    return {partition + other.partition, weight + other.weight,
            weighted_logit + other.weighted_logit};
  }

  ExpSum partition;
  float weight;
  float weighted_logit;
};

// Sets to -inf the padding, and the scores that `row` leaves out.
__device__ void Mask(const LossTerms& terms, int64_t row, int64_t padded_items, float* scores) {
  const RowRange excluded = terms.Excluded(row);
  for (int64_t source = excluded.begin + threadIdx.x; source < excluded.end; source += blockDim.x) {
    const int32_t id = terms.excluded_ids[source];
    if (terms.IsItem(id)) scores[id] = -kInfinity<float>;
  }
  if (terms.items + threadIdx.x < padded_items)
    scores[terms.items + threadIdx.x] = -kInfinity<float>;
}

// All the weight that `row` puts on `id`.
__device__ float WeightOn(const LossTerms& terms, int64_t row, int32_t id) {
  float weight = 0;
  for (int64_t entry = 0; entry < terms.ids.cols; ++entry) {
    if (terms.ids[row][entry] == id) weight += terms.weights[row][entry];
  }
  return weight * terms.row_weights[row];
}

// Asks L2 for a row, if there is one and the GPU can.
__device__ void Prefetch([[maybe_unused]] const Matrix<float>& scores,
                         [[maybe_unused]] int64_t row) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x > 0 || row >= scores.rows) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(scores[row]),
               "r"(static_cast<uint32_t>(scores.cols * sizeof(float))));
#endif
}

__global__ void __launch_bounds__(kMostThreads)
    SoftmaxLossKernel(LossTerms terms, int64_t first_row, Matrix<float> scores, FloatMatrix dscores,
                      float* losses, int64_t ahead) {
  const int64_t step = blockDim.x * Pack::kSize;
  const int64_t tile_row = blockIdx.x;
  const int64_t row = first_row + tile_row;
  const int64_t first_col = threadIdx.x * Pack::kSize;
  const auto scale = static_cast<float>(terms.scale);

  const int32_t id = threadIdx.x < terms.ids.cols ? terms.ids[row][threadIdx.x] : -1;
  const bool has_target = terms.IsItem(id);
  const float score = has_target ? scores[tile_row][id] : 0;
  const float weight = has_target ? terms.row_weights[row] * terms.weights[row][threadIdx.x] : 0;
  if (__syncthreads_or(has_target ? 1 : 0) == 0) {
    for (int64_t col = first_col; col < scores.cols; col += step) dscores.Store(tile_row, col, {});
    if (threadIdx.x == 0) losses[tile_row] = 0;
    return;
  }
  const float pushed = has_target ? scale * WeightOn(terms, row, id) : 0;
  Mask(terms, row, scores.cols, scores[tile_row]);
  __syncthreads();
  if (has_target) scores[tile_row][id] = score;
  __syncthreads();

  RowSums sums = {.weight = weight, .weighted_logit = weight * scale * score};
  // Calls `use(col, pack)` for this thread's scores.
  const auto for_each_pack = [&](const auto& use) {
    const auto load = [&](int turn) {
      return Vector<float, Pack::kSize>::Load(scores[tile_row] + first_col + turn * step);
    };
    ForEachLoaded<4>(
        0, static_cast<int>(CeilDiv(scores.cols - first_col, step)), load,
        [&](int turn, const auto& loaded) { use(first_col + turn * step, Pack::Of(loaded)); });
  };
  for_each_pack([&](int64_t /*col*/, const Pack& pack) {
    sums.partition = sums.partition + ExpSum::Of(pack * scale);
  });
  Prefetch(scores, tile_row + ahead);
  sums = BlockReduce(sums, Plus());
  const float log_partition = sums.partition.peak + logf(sums.partition.sum);
  if (threadIdx.x == 0) losses[tile_row] = sums.weight * log_partition - sums.weighted_logit;

  const auto pull = [&](float s) { return scale * sums.weight * Exp(scale * s - log_partition); };
  for_each_pack([&](int64_t col, const Pack& pack) {
    dscores.Store(tile_row, col, Pack::Generate([&](int i) { return pull(pack[i]); }));
  });
  __syncthreads();
  // Written afresh rather than corrected, so that the difference is taken before rounding.
  if (has_target) dscores.StoreOne(tile_row, id, pull(score) - pushed);
}

}  // namespace

void SoftmaxLoss(CudaContext& context, const LossTerms& terms, const LossTile& tile) {
  const unsigned threads = ThreadsFor(terms.items);
  // A block that has a multiprocessor to itself fetches the row of the block that follows it there.
  const bool prefetches = threads == kMostThreads && terms.items <= kMostPrefetchedItems;
  Launch(context, SoftmaxLossKernel, {.x = tile.scores.rows(), .threads = threads}, terms,
         tile.first_row, Matrix<float>(tile.scores), FloatMatrix(tile.dscores),
         tile.losses.data<float>(), prefetches ? context.multiprocessors() : tile.scores.rows());
}

void ScaleInto(CudaContext& context, const Tensor& from, const Tensor& factor, const Tensor& to,
               bool add) {
  const FloatMatrix in(from);
  const FloatMatrix out(to);
  const float* by = factor.data<float>();
  ForEachPack(context, out, [=] __device__(int64_t row, int64_t col) {
    out.StoreOrAdd(row, col, in.Load(row, col) * *by, add);
  });
}

}  // namespace reel::internal
