// Dense token-order targets. A thread owns 16 bytes of the vocabulary, and keeps its tokens' scores
// in registers. Its block scans the window of one row, and then walks back through the rows before
// it, each of which brings one more token. Bound by the stores, so every warp's are aligned: where
// rows start at different offsets from a boundary, a block writes only those that share one.
#include <numeric>

#include "reel/core/internal/launch.cuh"
#include "reel/ops/top_targets/top_targets_kernels.h"

namespace reel::internal {
namespace {

// A wide block shares one scan among many columns.
constexpr int kTargetThreads = 512;
// The tokens that a thread has in flight.
constexpr int kScanBatch = 4;
// Memory takes a store whole only if it covers aligned sectors of this size.
constexpr int kSectorBytes = 32;
constexpr int64_t kMostBlockRows = 16;

// Short blocks keep the stores closer together, and long ones spread the cost of scanning a window.
int64_t BlockRows(int64_t window) {
  constexpr int64_t kLeastRows = 8;
  constexpr int64_t kTokensPerRow = 256;
  return std::clamp(window / kTokensPerRow, kLeastRows, kMostBlockRows);
}

template <typename T>
class DenseWriter {
 public:
  DenseWriter(const PaddedWindows& windows, const TokenView& tokens, const Tensor& out)
      : windows_(windows),
        tokens_(tokens),
        out_(out),
        period_(kAlign / std::gcd<int64_t>(out.cols(), kAlign)),
        strips_(CeilDiv(out.cols() + (period_ > 1 ? kAlign - 1 : 0), kStrip)),
        walks_(CeilDiv(windows.steps, BlockRows(windows.window) * period_) * period_),
        span_(CeilDiv(windows.steps, walks_) * period_) {}

  int64_t blocks() const { return out_.rows / windows_.steps * walks_ * strips_; }

  __device__ void operator()() const {
    // The block writes rows `step`, `step + period` and so on to `step + last` of its sequence.
    const unsigned walk = blockIdx.x / strips_ % walks_;
    const unsigned phase = walk & (period_ - 1);
    const int64_t step = int64_t{walk >> (__ffs(period_) - 1)} * span_ + phase;
    if (step >= windows_.steps) return;
    const int64_t sequence = blockIdx.x / strips_ / walks_;
    const int64_t row = sequence * windows_.steps + step;
    const int last =
        static_cast<int>(std::min<int64_t>(windows_.steps - step, span_) - 1) & -period_;
    const int64_t strip = int64_t{blockIdx.x % strips_} * kStrip - (row * out_.cols & (kAlign - 1));

    __shared__ Scan scan;
    ScanTokens(sequence * windows_.stride + step, last, strip, scan);
    WalkBack(scan, row, last, strip);
  }

 private:
  static constexpr int kLane = kVectorBytes / sizeof(T);
  static constexpr int kAlign = kSectorBytes / sizeof(T);
  static constexpr int kStrip = kTargetThreads * kLane;

  struct Scan {
    // Of the last row; 0 for a token that it does not see.
    alignas(kVectorBytes) int32_t scores[kStrip];
    // Where in the strip the first token of each earlier row lies, or kStrip.
    int32_t arrivals[kMostBlockRows * kAlign];
  };

  __device__ void ScanTokens(int64_t first, int last, int64_t strip, Scan& scan) const {
#pragma unroll
    for (int i = 0; i < kLane; ++i) scan.scores[threadIdx.x * kLane + i] = 0;
    static_assert(kMostBlockRows * kAlign <= kTargetThreads);
    if (threadIdx.x < last) scan.arrivals[threadIdx.x] = kStrip;
    __syncthreads();
    const int end = last + static_cast<int>(windows_.window);
    const auto at = [](int round) {
      return round * kTargetThreads + static_cast<int>(threadIdx.x);
    };
    const auto token_in = [&](int round) { return tokens_[first + at(round)]; };
    const int rounds = (end - at(0) + kTargetThreads - 1) / kTargetThreads;
    ForEachLoaded<kScanBatch>(0, rounds, token_in, [&](int round, int64_t token) {
      const uint64_t place = static_cast<uint64_t>(token) - strip;
      if (place >= kStrip || !tokens_.IsValid(token)) return;
      if (at(round) < last) {
        scan.arrivals[at(round)] = static_cast<int32_t>(place);
      } else {
        atomicMax(&scan.scores[place], end - at(round));
      }
    });
    __syncthreads();
  }

  __device__ void WalkBack(const Scan& scan, int64_t row, int last, int64_t strip) const {
    constexpr int kWarpCols = kWarpSize * kLane;
    const int lane = threadIdx.x % kWarpSize;
    const int mine = threadIdx.x * kLane;
    const int warps = mine - lane * kLane;
    if (strip + warps >= out_.cols) return;
    // The ends of a row may cut a thread's vector short: a bit for each element that is inside.
    unsigned inside = 0;
    float scores[kLane];
#pragma unroll
    for (int i = 0; i < kLane; ++i) {
      inside |=
          static_cast<uint32_t>(strip + mine + i) < static_cast<uint32_t>(out_.cols) ? 1U << i : 0;
      scores[i] = static_cast<float>(scan.scores[mine + i]);
    }

    T* target = out_[row + last] + strip + mine;
#pragma unroll 1
    for (int t = last;; t -= period_, target -= period_ * out_.stride) {
      Store(scores, inside, target);
      if (t == 0) return;
#pragma unroll
      for (float& score : scores) score -= static_cast<float>(period_);
      // The warp looks at the tokens up to its next row together, and takes those that are its own.
      const unsigned arrival = lane < period_ ? scan.arrivals[t - 1 - lane] : kStrip;
      for (unsigned hits = Ballot(arrival - warps < kWarpCols); hits != 0; hits &= hits - 1) {
        const int back = __ffs(static_cast<int>(hits));
        const unsigned hit = __shfl_sync(kWholeWarp, arrival, back - 1) - mine;
        const auto score = static_cast<float>(static_cast<int>(windows_.window) - (period_ - back));
#pragma unroll
        for (int i = 0; i < kLane; ++i) scores[i] = hit == i ? score : scores[i];
      }
    }
  }

  __device__ static void Store(const float (&scores)[kLane], unsigned inside, T* target) {
    const auto vector = Vector<T, kLane>::Generate(
        [&](int i) { return scores[i] > 0 ? scores[i] : -kInfinity<float>; });
    if (inside == (1U << kLane) - 1) {
      vector.Store(target, Reuse::kNone);
    } else if (inside != 0) {
#pragma unroll
      for (int i = 0; i < kLane; ++i) {
        if ((inside >> i & 1) != 0) target[i] = vector.Stored(i);
      }
    }
  }

  PaddedWindows windows_;
  TokenView tokens_;
  Matrix<T> out_;
  // Rows this far apart have the same alignment. A power of two.
  int period_;
  // The blocks along a row, and along a sequence.
  unsigned strips_;
  unsigned walks_;
  // The steps that a walk passes over.
  int span_;
};

}  // namespace

void WriteDenseTargets(CudaContext& context, const PaddedWindows& windows, const TokenView& tokens,
                       const Tensor& out) {
  WithDeviceType(out, [&]<typename T>() {
    const DenseWriter<T> writer(windows, tokens, out);
    ForEachBlock<kTargetThreads>(context, {.x = writer.blocks(), .threads = kTargetThreads},
                                 writer);
  });
}

}  // namespace reel::internal
