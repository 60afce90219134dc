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
  __device__ float Score(const RowLanes& lanes, const Pack& key) const {
    return lanes.Sum(query.Dot(key));
  }

  __device__ void Meet(float score, const Pack& value) {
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

// Attention without a bias has an instance of its own, which spends no register on one.
template <bool kBiased>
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
    const CachedRows::Places places = rows.Of(row);
    const auto [past, present, target] = places;
    const auto [past_bias, present_bias] =
        kBiased ? biases.Of(row, places) : CachedBias<float>::Parts();

    const RowLanes lanes;
    Share share = {q.Columns(key_col, head_dim).Load(row, col), softmax, scale};
    // From the last group down, which has the least of the cache to read.
    for (int64_t i = row - (blockDim.y - 1 - threadIdx.y); present.Contains(i); i -= blockDim.y) {
      const Pack key = keys.Load(i, col);
      const Pack value = values.Load(i, col);
      share.Meet(present_bias.AddTo(share.Score(lanes, key), i), value);
      if (i != row || target < 0) continue;
      cached_keys.Store(target, col, key);
      cached_values.Store(target, col, value);
      if (kBiased && key_col + col == 0) biases.KeepTime(row, target);
    }
    if (vectors != nullptr) {
      MeetVectors(share, lanes, past, past_bias, key_col + col);
    } else {
      for (int64_t i = past.begin + threadIdx.y; i < past.end; i += blockDim.y) {
        const Pack key = cached_keys.Load(i, col);
        const Pack value = cached_values.Load(i, col);
        share.Meet(past_bias.AddTo(share.Score(lanes, key), i), value);
      }
    }
    Combine(share, row, key_col);
  }

  __device__ void MeetVectors(Share& share, const RowLanes& lanes, RowRange past,
                              const QueryBias<float>& past_bias, int64_t col) const {
    using Values = Vector<BFloat16, Pack::kSize>;
    struct Entry {
      Values key, value;
      int64_t time;
    };
    const auto groups = static_cast<int>(blockDim.y);
    const int count = (static_cast<int>(past.size() - threadIdx.y) + groups - 1) / groups;
    const int64_t first_row = past.begin + threadIdx.y;
    const BFloat16* first = vectors + first_row * cache.stride + col;
    ForEachLoaded<kBatch>(
        0, count,
        [&](int i) {
          const BFloat16* key = first + i * groups * cache.stride;
          return Entry{Values::Load(key), Values::Load(key + out.cols),
                       past_bias.TimeOf(first_row + i * groups)};
        },
        [&](int i, const Entry& entry) {
          const float score = share.Score(lanes, Pack::Of(entry.key));
          share.Meet(past_bias.AddTo(score, first_row + i * groups, entry.time),
                     Pack::Of(entry.value));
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
  CachedBias<float> biases;
};

static_assert(kMaxHeadDim <= kBlockThreads);

// A thread moves one pack of a key, and one of its value.
struct CacheFiller {
  __device__ void operator()(int64_t row, int64_t col) const {
    const int64_t target = rows.Of(row).target;
    if (target < 0) return;
    cache.Columns(0, k.cols).Store(target, col, k.Load(row, col));
    cache.Columns(k.cols, k.cols).Store(target, col, v.Load(row, col));
    if (col == 0) biases.KeepTime(row, target);
  }

  CachedRows rows;
  FloatMatrix k, v, cache;
  CachedBias<float> biases;
};

template <bool kBiased>
void LaunchCached(CudaContext& context, const Attention& attention, const AttentionCache& cached,
                  const AttentionBias& bias) {
  const Tensor cache = MatrixOf(cached);
  const dim3 threads = ThreadsAcross(CeilDiv(attention.head_dim, Pack::kSize), kWarpSize);
  const bool has_vectors = cache.dtype() == DType::kBF16 && FloatMatrix(cache).HasAlignedRows() &&
                           attention.head_dim == int64_t{threads.x} * Pack::kSize;
  ForEachBlock(context, {.x = attention.out.rows() * attention.heads, .threads = threads},
               CachedBlock<kBiased>{AttentionView<FloatMatrix, int64_t>(attention),
                                    CachedRows(attention.segments, cached), FloatMatrix(cache),
                                    has_vectors ? cache.data<BFloat16>() : nullptr,
                                    CachedBias<float>(attention, cached, bias)});
}

}  // namespace

void AttendWithCache(CudaContext& context, const Attention& attention, const AttentionCache& cache,
                     const AttentionBias& bias) {
  if (bias.by_distance.defined()) {
    LaunchCached<true>(context, attention, cache, bias);
  } else {
    LaunchCached<false>(context, attention, cache, bias);
  }
}

void FillCache(CudaContext& context, const Attention& attention, const AttentionCache& cache,
               const AttentionBias& bias) {
  const CacheFiller filler = {.rows = CachedRows(attention.segments, cache),
                              .k = FloatMatrix(attention.k),
                              .v = FloatMatrix(attention.v),
                              .cache = FloatMatrix(MatrixOf(cache)),
                              .biases = CachedBias<float>(attention, cache, bias)};
  ForEachPack(context, filler.k, filler);
}

}  // namespace reel::internal
