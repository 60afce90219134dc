// A block turns one row of scores into its gradient, in two passes: one for the softmax's
// normaliser, and one that writes. Between them the exponentials stay in registers, and only what
// does not fit there is read again. The first threads each look after one target as well. Bound by
// the memory traffic of the tile.
#include "reel/core/internal/aligned_matrix.cuh"
#include "reel/core/internal/launch.cuh"
#include "reel/ops/loss/loss_kernels.h"

namespace reel::internal {
namespace {

constexpr int64_t kLeastThreads = SparseTargets::kMaxEntries;
constexpr int kMostThreads = 1024;
// The packs that a thread keeps in its registers between the passes.
constexpr int kKeptPacks = 4;

// As many as can keep the row, if a block can have them.
unsigned ThreadsFor(int64_t items) {
  return std::bit_ceil(static_cast<unsigned>(
      std::clamp<int64_t>(CeilDiv(items, kKeptPacks * Pack::kSize), kLeastThreads, kMostThreads)));
}

// A sum of exponentials, held as sum * exp(peak) so that it cannot overflow.
struct ExpSum {
  // Replaces each score by exp(scale * score - peak).
  template <int kCount>
  __device__ static ExpSum Of(Pack (&scores)[kCount], float scale) {
    float largest = -kInfinity<float>;
#pragma unroll
    for (const Pack& pack : scores) {
#pragma unroll
      for (int i = 0; i < Pack::kSize; ++i) largest = fmaxf(largest, pack[i]);
    }
    ExpSum result;
    result.peak = fmaxf(result.peak, scale * largest);
#pragma unroll
    for (Pack& pack : scores) {
      pack = Pack::Generate([&](int i) { return Exp(fmaf(pack[i], scale, -result.peak)); });
      result.sum += pack.Sum();
    }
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

// `singles` is `dscores` again, for stores of one element.
__global__ void __launch_bounds__(kMostThreads)
    SoftmaxLossKernel(LossTerms terms, int64_t first_row, Matrix<float> scores,
                      AlignedMatrix dscores, FloatMatrix singles, float* losses) {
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
    for (int64_t col = first_col; col < scores.cols; col += step)
      dscores.Store(tile_row, static_cast<int>(col), {});
    if (threadIdx.x == 0) losses[tile_row] = 0;
    return;
  }
  const float pushed = has_target ? scale * WeightOn(terms, row, id) : 0;
  Mask(terms, row, scores.cols, scores[tile_row]);
  __syncthreads();
  if (has_target) scores[tile_row][id] = score;
  __syncthreads();

  const auto load = [&](int64_t col) {
    if (col >= scores.cols) return Pack::Generate([](int) { return -kInfinity<float>; });
    return Pack::Of(Vector<float, Pack::kSize>::Load(scores[tile_row] + col));
  };
  const int64_t rest = first_col + kKeptPacks * step;
  RowSums sums = {.weight = weight, .weighted_logit = weight * scale * score};
  for (int64_t col = rest; col < scores.cols; col += step) {
    Pack more[] = {load(col)};
    sums.partition = sums.partition + ExpSum::Of(more, scale);
  }
  Pack kept[kKeptPacks];
#pragma unroll
  for (int i = 0; i < kKeptPacks; ++i) kept[i] = load(first_col + i * step);
  const ExpSum of_kept = ExpSum::Of(kept, scale);
  sums.partition = sums.partition + of_kept;
  sums = BlockReduce(sums, Plus());
  const float log_partition = sums.partition.peak + logf(sums.partition.sum);
  if (threadIdx.x == 0) losses[tile_row] = sums.weight * log_partition - sums.weighted_logit;

  const auto pull = [&](float s) { return scale * sums.weight * Exp(scale * s - log_partition); };
  const float factor = scale * sums.weight * Exp(of_kept.peak - log_partition);
#pragma unroll
  for (int i = 0; i < kKeptPacks; ++i) {
    if (first_col + i * step < scores.cols)
      dscores.Store(tile_row, static_cast<int>(first_col + i * step), kept[i] * factor);
  }
  for (int64_t col = rest; col < scores.cols; col += step) {
    const Pack pack = load(col);
    dscores.Store(tile_row, static_cast<int>(col),
                  Pack::Generate([&](int i) { return pull(pack[i]); }));
  }
  __syncthreads();
  // Written afresh rather than corrected, so that the difference is taken before rounding.
  if (has_target) singles.StoreOne(tile_row, id, pull(score) - pushed);
}

}  // namespace

template void ForEachIndex(CudaContext&, int64_t, const TargetJoiner&);

void SoftmaxLoss(CudaContext& context, const LossTerms& terms, const LossTile& tile) {
  Launch(context, SoftmaxLossKernel, {.x = tile.scores.rows(), .threads = ThreadsFor(terms.items)},
         terms, tile.first_row, Matrix<float>(tile.scores), AlignedMatrix(tile.dscores),
         FloatMatrix(tile.dscores), tile.losses.data<float>());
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
