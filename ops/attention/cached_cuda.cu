// A block takes one head of one row. The threads along x hold the head, a pack each, and the groups
// along y share out the keys; their sums meet in shared memory. Bound by reading the cache.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/attention/cached_kernels.h"

namespace reel::internal {
namespace {

// The keys that a thread has in flight.
constexpr int kBatch = 4;

// What one group has summed. Softmax's weights are relative to the highest score so far, so the
// sums decay when that rises.
struct Share {
  __device__ void Meet(const RowLanes& lanes, const Pack& key, const Pack& value) {
    const float score = lanes.Sum(query.Dot(key));
    if (!softmax) {
      sum += value * (scale * SiluValue(score));
      return;
    }
    const float earlier = peak;
    peak = fmaxf(peak, scale * score);
    const float decay = Exp(earlier - peak);
    const float weight = Exp(scale * score - peak);
    sum = sum * decay + value * weight;
    total = total * decay + weight;
  }

  Pack query;
  bool softmax;
  float scale;
  Pack sum = {};
  float peak = std::numeric_limits<float>::lowest();
  float total = 0;
};

struct CachedBlock : AttentionView<FloatMatrix, int64_t> {
  __device__ void operator()() const {
    const int64_t row = blockIdx.x / static_cast<unsigned>(heads);
    const int64_t key_col = blockIdx.x % static_cast<unsigned>(heads) * head_dim;
    const int64_t value_col = out.cols + key_col;
    const int64_t col = RowLanes::first_col();
    const FloatMatrix keys = k.Columns(key_col, head_dim);
    const FloatMatrix values = v.Columns(key_col, head_dim);
    const FloatMatrix cached_keys = cache.Columns(key_col, head_dim);
    const FloatMatrix cached_values = cache.Columns(value_col, head_dim);
    const auto [past, present, target] = rows.Of(row);

    const RowLanes lanes;
    Share share = {q.Columns(key_col, head_dim).Load(row, col), softmax, scale};
    // From the last group down, which has the least of the cache to read.
    for (int64_t i = row - (blockDim.y - 1 - threadIdx.y); present.Contains(i); i -= blockDim.y) {
      const Pack key = keys.Load(i, col);
      const Pack value = values.Load(i, col);
      share.Meet(lanes, key, value);
      if (i != row || target < 0) continue;
      cached_keys.Store(target, col, key);
      cached_values.Store(target, col, value);
    }
    if (vectors != nullptr) {
      MeetVectors(share, lanes, past, key_col + col);
    } else {
      for (int64_t i = past.begin + threadIdx.y; i < past.end; i += blockDim.y)
        share.Meet(lanes, cached_keys.Load(i, col), cached_values.Load(i, col));
    }
    Combine(share, row, key_col);
  }

  __device__ void MeetVectors(Share& share, const RowLanes& lanes, RowRange past,
                              int64_t col) const {
    using Values = Vector<BFloat16, Pack::kSize>;
    struct Pair {
      Values key, value;
    };
    const auto groups = static_cast<int>(blockDim.y);
    const int count = (static_cast<int>(past.size() - threadIdx.y) + groups - 1) / groups;
    const BFloat16* first = vectors + (past.begin + threadIdx.y) * cache.stride + col;
    ForEachLoaded<kBatch>(
        0, count,
        [&](int i) {
          const BFloat16* key = first + i * groups * cache.stride;
          return Pair{Values::Load(key), Values::Load(key + out.cols)};
        },
        [&](int, const Pair& pair) {
          share.Meet(lanes, Pack::Of(pair.key), Pack::Of(pair.value));
        });
  }

  __device__ void Combine(const Share& share, int64_t row, int64_t key_col) const {
    __shared__ Pack sums[kBlockThreads];
    __shared__ float peaks[kBlockThreads];
    __shared__ float totals[kBlockThreads];
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    sums[thread] = share.sum;
    if (threadIdx.x == 0) {
      peaks[threadIdx.y] = share.peak;
      totals[threadIdx.y] = share.total;
    }
    __syncthreads();
    if (thread >= head_dim) return;
    float peak = peaks[0];
    for (unsigned group = 1; softmax && group < blockDim.y; ++group)
      peak = fmaxf(peak, peaks[group]);
    float sum = 0;
    float total = 0;
#pragma unroll 8
    for (unsigned group = 0; group < blockDim.y; ++group) {
      const float decay = softmax ? Exp(peaks[group] - peak) : 1;
      sum += decay * sums[group * blockDim.x + thread / Pack::kSize].values[thread % Pack::kSize];
      total += decay * totals[group];
    }
    out.StoreOne(row, key_col + thread, total > 0 ? sum / total : sum);
  }

  CachedRows rows;
  FloatMatrix cache;
  // The cache, if it is bf16 and each thread's pack is whole and aligned.
  const BFloat16* vectors;
};

static_assert(kMaxHeadDim <= kBlockThreads);

}  // namespace

void AttendWithCache(CudaContext& context, const Attention& attention, const CachedRows& rows,
                     const Tensor& cache) {
  const dim3 threads = ThreadsAcross(CeilDiv(attention.head_dim, Pack::kSize), kWarpSize);
  const bool has_vectors = cache.dtype() == DType::kBF16 && FloatMatrix(cache).HasAlignedRows() &&
                           attention.head_dim == int64_t{threads.x} * Pack::kSize;
  ForEachBlock(context, {.x = attention.out.rows() * attention.heads, .threads = threads},
               CachedBlock{AttentionView<FloatMatrix, int64_t>(attention), rows, FloatMatrix(cache),
                           has_vectors ? cache.data<BFloat16>() : nullptr});
}

}  // namespace reel::internal
