// The pairs of a row and an item that the softmax leaves out, as the bits that kernels on tensor
// cores read.
//
// A block takes a tile of rows and a span of items. In shared memory, each excluded id marks the
// rows from its own to the end of its sequence, and each target clears its mark, or among
// candidates sets it. Bound by latency.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/fragment.cuh"
#include "reel/ops/loss/loss_kernels.h"

namespace reel::internal {
namespace {

constexpr int kSpanItems = 4096;

// Lane i of a warp gives row i of a 32 x 32 matrix of bits, and gets column i.
class BitTransposer {
 public:
  __device__ BitTransposer() {
#pragma unroll
    for (int step = 0; step < kLevels; ++step) {
      const int size = 1 << step;
      const uint32_t low = ~0U / ((1U << size) + 1);  // the lower half of every 2 * size bits
      const bool is_upper = (Lane() & size) == 0;
      kept_[step] = is_upper ? low : ~low;
      turns_[step] = is_upper ? size : kWarpSize - size;
      // Seeing through the mask, the compiler takes three instructions to apply it.
      asm("" : "+r"(kept_[step]));
    }
  }

  __device__ uint32_t operator()(uint32_t word) const {
#pragma unroll
    for (int step = 0; step < kLevels; ++step) {
      const uint32_t other = __shfl_xor_sync(kWholeWarp, word, 1 << step);
      word = (word & kept_[step]) | (__funnelshift_l(other, other, turns_[step]) & ~kept_[step]);
    }
    return word;
  }

 private:
  static constexpr int kLevels = 5;

  uint32_t kept_[kLevels] = {};
  uint32_t turns_[kLevels] = {};
};

struct Marker {
  __device__ void operator()() const {
    // For each item, a bit for each row.
    __shared__ uint2 marks[kSpanItems];
    const int64_t first_row = (first_tile + blockIdx.x) * kSide;
    const int first_item = static_cast<int>(blockIdx.y) * kSpanItems;
    const auto items =
        static_cast<int>(std::min<int64_t>(by_row.rows * kSide - first_item, kSpanItems));
    const auto marks_of = [&](int32_t id) {
      return terms.IsItem(id) && id >= first_item && id - first_item < items
                 ? &marks[id - first_item]
                 : nullptr;
    };

    for (int item = threadIdx.x; item < items; item += kBlockThreads) marks[item] = {};
    const int64_t end = std::min(first_row + kSide, terms.ids.rows);
    __syncthreads();
    if (terms.excluded_segments && first_row < end) {
      const int64_t last = terms.FirstExcluded(CeilDiv(static_cast<int>(end), terms.heads));
      for (int64_t place = terms.Excluded(first_row).begin + threadIdx.x; place < last;
           place += kBlockThreads) {
        const int64_t row = terms.ExcludingRow(place);
        const int64_t until = std::min(terms.excluded_segments->From(row).end * terms.heads, end);
        const uint64_t bits = ColumnBits(static_cast<int>(row * terms.heads - first_row),
                                         static_cast<int>(until - first_row));
        if (uint2* mark = marks_of(terms.excluded_ids[place])) {
          atomicOr(&mark->x, static_cast<uint32_t>(bits));
          atomicOr(&mark->y, static_cast<uint32_t>(bits >> 32));
        }
      }
    }
    __syncthreads();
    const auto mark_target = [&](int64_t row, int /*entry*/, int32_t id) {
      uint2* mark = marks_of(id);
      if (mark == nullptr) return;
      uint32_t* word = row % kSide < 32 ? &mark->x : &mark->y;
      const uint32_t bit = 1U << row % 32;
      terms.log_q != nullptr ? atomicOr(word, bit) : atomicAnd(word, ~bit);
    };
    terms.ForEachTargetOfTile<kSide, kBlockThreads>(first_tile + blockIdx.x, threadIdx.x,
                                                    mark_target);
    if (terms.listed && first_row < end) {
      for (int64_t place = terms.listed->Begin(first_row) + threadIdx.x;
           place < terms.listed->Begin(end); place += kBlockThreads)
        mark_target(terms.listed->Owner(place), 0, terms.listed_ids[place]);
    }
    __syncthreads();

    const int lane = Lane();
    const BitTransposer transpose;
    constexpr int kItemsAtOnce = kBlockThreads / kWarpSize * kSide;
    for (int item = threadIdx.x / kWarpSize * kSide; item < items; item += kItemsAtOnce) {
      const uint2 low = marks[item + lane];
      const uint2 high = marks[item + kWarpSize + lane];
      if (by_item.data != nullptr) Write(by_item[blockIdx.x] + first_item + item, low, high);
      Write(by_row[(first_item + item) / kSide] + blockIdx.x * kSide,
            {transpose(low.x), transpose(high.x)}, {transpose(low.y), transpose(high.y)});
    }
  }

  // A warp writes 64 words, which are read only after the model's whole forward pass.
  __device__ static void Write(int64_t* words, uint2 low, uint2 high) {
    __stcs(reinterpret_cast<uint2*>(words) + Lane(), low);
    __stcs(reinterpret_cast<uint2*>(words) + kWarpSize + Lane(), high);
  }

  LossTerms terms;
  int64_t first_tile;
  Matrix<int64_t> by_row;
  Matrix<int64_t> by_item;
};

}  // namespace

void MarkHidden(CudaContext& context, const LossTerms& terms, int64_t first_row,
                const Tensor& by_row, const Tensor& by_item) {
  if (!by_row.defined()) return;
  ForEachBlock(context, {by_row.cols() / kSide, CeilDiv(by_row.rows() * kSide, kSpanItems)},
               Marker{terms, first_row / kSide, Matrix<int64_t>(by_row), Matrix<int64_t>(by_item)});
}

}  // namespace reel::internal
