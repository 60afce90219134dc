// Attention on tensor cores.
//
// A block owns one head of 64 consecutive rows of the batch, whichever sequences they belong to, so
// short sequences share tiles and the grid does not depend on their lengths. It walks, a tile at a
// time, the rows that any of its own meet, and masks each pair by sequence. The backward pass is
// two kernels, one owning queries and one owning keys: that computes the scores twice, but needs no
// atomics. At the lengths of user histories all are bound by the latency of loading tiles.
#include <algorithm>
#include <array>

#include "reel/core/internal/launch.cuh"
#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/internal/mma.cuh"

namespace reel::internal {
namespace {

using mma::Fragment;
using mma::kTileRows;
using mma::Panel;
using mma::Tile;
using Pairs = Fragment<kTileRows>;

constexpr int64_t kWidestHead = 128;

// Which rows the rows of this block meet: keys if it owns queries, and queries if it owns keys.
class Walk {
 public:
  enum Owner : bool { kQueries, kKeys };

  __device__ Walk(SegmentsView segments, int64_t rows, Owner owner) {
    const int64_t first = int64_t{blockIdx.x} * kTileRows;
    own_ = {first, std::min(first + kTileRows, rows)};
    live_ = {first, std::min(own_.end, segments.live_rows())};
    const auto met_by = [&](int64_t begin, int64_t end) -> RowRange {
      end = std::min(end, live_.end);
      if (begin >= end) return {0, 0};
      return owner == kQueries ? RowRange{segments.UpTo(begin).begin, end}
                               : RowRange{begin, segments.From(end - 1).end};
    };
    by_block_ = met_by(first, own_.end);
    by_warp_ = met_by(first + mma::WarpRow(), first + mma::WarpRow() + mma::kWarpRows);
    for (int half = 0; half < 2; ++half) by_row_[half] = met_by(Row(half), Row(half) + 1);
  }

  __device__ RowRange own() const { return own_; }
  __device__ RowRange live() const { return live_; }
  __device__ int64_t Row(int half) const { return own_.begin + Pairs::Row(half); }

  // For each tile of the rows that are met, the block calls `load(rows)`, and once that has arrived
  // the warps that meet any of them call `compute(meets)`, where meets(half, col) tells which pairs
  // count. Loads that were started earlier have arrived by the first `compute`, and by the return.
  template <typename Load, typename Compute>
  __device__ void Run(const Load& load, const Compute& compute) const {
    for (int64_t begin = by_block_.begin; begin < by_block_.end; begin += kTileRows) {
      const RowRange rows = {begin, std::min(begin + kTileRows, by_block_.end)};
      load(rows);
      mma::FinishLoads();
      if (rows.begin < by_warp_.end && by_warp_.begin < rows.end) {
        const auto col_of = [&](int64_t row) {
          return static_cast<int>(std::min(std::max(row - begin, int64_t{0}), int64_t{kTileRows}));
        };
        const int from[] = {col_of(by_row_[0].begin), col_of(by_row_[1].begin)};
        const int to[] = {col_of(by_row_[0].end), col_of(by_row_[1].end)};
        compute([&](int half, int col) { return from[half] <= col && col < to[half]; });
      }
      __syncthreads();
    }
    mma::FinishLoads();
  }

 private:
  RowRange own_;
  RowRange live_;
  RowRange by_block_;
  RowRange by_warp_;
  RowRange by_row_[2];
};

struct Arguments {
  // The columns of this block's head.
  __device__ Panel Head(const Matrix<BFloat16>& matrix) const {
    return {reinterpret_cast<__nv_bfloat16*>(matrix.data) + blockIdx.y * head_dim, matrix.stride,
            head_dim};
  }

  __device__ bool softmax() const { return kind == AttentionKind::kSoftmax; }

  AttentionKind kind;
  int head_dim;
  float scale;
  SegmentsView segments;
  Matrix<BFloat16> q, k, v, out, dout, dq, dk, dv;
  Matrix<float> log_sums;
  // [rows, heads]. The queries' kernel writes it for the keys'.
  Matrix<float> out_dot_dout;
};

template <typename Shared>
__device__ Shared& DynamicShared() {
  extern __shared__ uint4 dynamic_shared[];
  return *reinterpret_cast<Shared*>(dynamic_shared);
}

// A softmax over rows that arrive a tile at a time.
class RunningSoftmax {
 public:
  // Turns `logits` into weights relative to the largest logit so far, and rescales `sum` to match.
  template <int kDim>
  __device__ void Update(Pairs& logits, Fragment<kDim>& sum) {
    float peak[] = {peak_[0], peak_[1]};
    logits.ForEach([&](float logit, int half, int) { peak[half] = fmaxf(peak[half], logit); });
    float decay[2];
    for (int half = 0; half < 2; ++half) {
      peak[half] = mma::RowReduce(peak[half], Maximum());
      decay[half] = Exp(peak_[half] - peak[half]);
      peak_[half] = peak[half];
      total_[half] *= decay[half];
    }
    logits.ForEach([&](float& logit, int half, int) {
      logit = Exp(logit - peak[half]);
      total_[half] += logit;
    });
    sum.ForEach([&](float& value, int half, int) { value *= decay[half]; });
  }

  __device__ float peak(int half) const { return peak_[half]; }
  __device__ float Total(int half) const { return mma::RowReduce(total_[half], Plus()); }

 private:
  // Finite, so that a row that meets nothing never gives infinity minus infinity.
  float peak_[2] = {-1e30F, -1e30F};
  float total_[2] = {};
};

template <int kDim>
struct ForwardTiles {
  Tile<kDim> q, k, v;
};

template <int kDim>
__global__ void __launch_bounds__(mma::kThreads) ForwardKernel(const Arguments args) {
  auto& tiles = DynamicShared<ForwardTiles<kDim>>();
  const Walk walk(args.segments, args.q.rows, Walk::kQueries);
  tiles.q.StartLoad(args.Head(args.q), walk.live());

  Fragment<kDim> sum;
  RunningSoftmax softmax;
  walk.Run(
      [&](RowRange keys) {
        tiles.k.StartLoad(args.Head(args.k), keys);
        tiles.v.StartLoad(args.Head(args.v), keys);
      },
      [&](const auto& meets) {
        Pairs weights = mma::MultiplyTransposed(tiles.q, tiles.k);
        if (args.softmax()) {
          weights.ForEach([&](float& score, int half, int col) {
            score = meets(half, col) ? args.scale * score : -kInfinity<float>;
          });
          softmax.Update(weights, sum);
        } else {
          weights.ForEach([&](float& score, int half, int col) {
            score = meets(half, col) ? SiluValue(score) : 0;
          });
        }
        mma::MultiplyAdd(sum, weights, tiles.v);
      });

  float factor[] = {args.scale, args.scale};
  for (int half = 0; half < 2; ++half) {
    if (!args.softmax()) break;
    const float total = softmax.Total(half);
    const bool live = walk.live().Contains(walk.Row(half));
    factor[half] = live ? 1 / total : 0;
    if (live) args.log_sums[walk.Row(half)][blockIdx.y] = softmax.peak(half) + logf(total);
  }
  sum.ForEach([&](float& value, int half, int) { value *= factor[half]; });
  tiles.q.StoreVia(sum, args.Head(args.out), walk.own());
}

template <int kDim>
struct BackwardTiles {
  Tile<kDim> q, k, v, dout;
  float log_sums[kTileRows];
  float out_dot_dout[kTileRows];
};

// Turns scores into weights, and the weights' gradients into the scores'.
template <AttentionKind kKind, typename Meets, typename TermsOf>
__device__ void DifferentiateAs(float scale, const Meets& meets, const TermsOf& terms_of,
                                Pairs& weights, Pairs& dscores) {
  weights.ForEachWith(dscores, [&](float& score, float& dweight, int half, int col) {
    const PairTerms<float> pair = Differentiate<kKind>(score, dweight, scale, terms_of(half, col));
    score = meets(half, col) ? pair.weight : 0;
    dweight = meets(half, col) ? pair.dscore : 0;
  });
}

template <typename Meets, typename TermsOf>
__device__ void DifferentiatePairs(const Arguments& args, const Meets& meets,
                                   const TermsOf& terms_of, Pairs& weights, Pairs& dscores) {
  if (args.softmax()) {
    DifferentiateAs<AttentionKind::kSoftmax>(args.scale, meets, terms_of, weights, dscores);
  } else {
    DifferentiateAs<AttentionKind::kHstu>(args.scale, meets, terms_of, weights, dscores);
  }
}

template <int kDim>
__global__ void __launch_bounds__(mma::kThreads) QueryGradientKernel(const Arguments args) {
  auto& tiles = DynamicShared<BackwardTiles<kDim>>();
  const Walk walk(args.segments, args.q.rows, Walk::kQueries);
  tiles.q.StartLoad(args.Head(args.q), walk.live());
  tiles.dout.StartLoad(args.Head(args.dout), walk.live());

  QueryTerms<float> terms[2];
  if (args.softmax()) {
    tiles.v.StartLoad(args.Head(args.out), walk.live());  // borrowed until the walk starts
    mma::FinishLoads();
    for (int half = 0; half < 2; ++half) {
      const float dot = tiles.v.RowDot(tiles.dout, Pairs::Row(half));
      if (!walk.live().Contains(walk.Row(half))) continue;
      terms[half] = {args.log_sums[walk.Row(half)][blockIdx.y], dot};
      args.out_dot_dout[walk.Row(half)][blockIdx.y] = dot;
    }
    __syncthreads();
  }

  Fragment<kDim> dq;
  walk.Run(
      [&](RowRange keys) {
        tiles.k.StartLoad(args.Head(args.k), keys);
        tiles.v.StartLoad(args.Head(args.v), keys);
      },
      [&](const auto& meets) {
        Pairs weights = mma::MultiplyTransposed(tiles.q, tiles.k);
        Pairs dscores = mma::MultiplyTransposed(tiles.dout, tiles.v);
        DifferentiatePairs(
            args, meets, [&](int half, int) { return terms[half]; }, weights, dscores);
        mma::MultiplyAdd(dq, dscores, tiles.k);
      });
  tiles.q.StoreVia(dq, args.Head(args.dq), walk.own());
}

template <int kDim>
__global__ void __launch_bounds__(mma::kThreads) KeyGradientKernel(const Arguments args) {
  auto& tiles = DynamicShared<BackwardTiles<kDim>>();
  const Walk walk(args.segments, args.q.rows, Walk::kKeys);
  tiles.k.StartLoad(args.Head(args.k), walk.live());
  tiles.v.StartLoad(args.Head(args.v), walk.live());

  Fragment<kDim> dk;
  Fragment<kDim> dv;
  walk.Run(
      [&](RowRange queries) {
        tiles.q.StartLoad(args.Head(args.q), queries);
        tiles.dout.StartLoad(args.Head(args.dout), queries);
        if (args.softmax() && threadIdx.x < kTileRows) {
          const int64_t query = std::min(queries.begin + threadIdx.x, queries.end - 1);
          tiles.log_sums[threadIdx.x] = args.log_sums[query][blockIdx.y];
          tiles.out_dot_dout[threadIdx.x] = args.out_dot_dout[query][blockIdx.y];
        }
      },
      [&](const auto& meets) {
        Pairs weights = mma::MultiplyTransposed(tiles.k, tiles.q);
        Pairs dscores = mma::MultiplyTransposed(tiles.v, tiles.dout);
        const auto terms_of = [&](int, int col) {
          return QueryTerms<float>{tiles.log_sums[col], tiles.out_dot_dout[col]};
        };
        DifferentiatePairs(args, meets, terms_of, weights, dscores);
        mma::MultiplyAdd(dv, weights, tiles.dout);
        mma::MultiplyAdd(dk, dscores, tiles.q);
      });
  tiles.k.StoreVia(dk, args.Head(args.dk), walk.own());
  tiles.v.StoreVia(dv, args.Head(args.dv), walk.own());
}

bool Suits(const Attention& attention, const AttentionGradients& gradients) {
  const auto aligned = [](const Tensor& tensor) { return FloatMatrix(tensor).HasAlignedRows(); };
  const std::array tensors = {attention.q,    attention.k,  attention.v,  attention.out,
                              gradients.dout, gradients.dq, gradients.dk, gradients.dv};
  return attention.q.dtype() == DType::kBF16 && attention.head_dim % 8 == 0 &&
         attention.head_dim <= kWidestHead && std::ranges::all_of(tensors, aligned);
}

Arguments ArgumentsOf(const Attention& attention, const AttentionGradients& gradients = {},
                      const Tensor& out_dot_dout = {}) {
  using Rows = Matrix<BFloat16>;
  return {.kind = attention.kind,
          .head_dim = static_cast<int>(attention.head_dim),
          .scale = static_cast<float>(attention.scale),
          .segments = SegmentsView(attention.segments),
          .q = Rows(attention.q),
          .k = Rows(attention.k),
          .v = Rows(attention.v),
          .out = Rows(attention.out),
          .dout = Rows(gradients.dout),
          .dq = Rows(gradients.dq),
          .dk = Rows(gradients.dk),
          .dv = Rows(gradients.dv),
          .log_sums = Matrix<float>(attention.log_sums),
          .out_dot_dout = Matrix<float>(out_dot_dout)};
}

// Calls `body.operator()<dim>()` with the narrowest tile that holds a head.
template <typename Body>
void WithTileWidth(const Attention& attention, const Body& body) {
  if (attention.head_dim <= 32) {
    body.template operator()<32>();
  } else if (attention.head_dim <= 64) {
    body.template operator()<64>();
  } else {
    body.template operator()<kWidestHead>();
  }
}

Grid GridOf(const Attention& attention, int shared_bytes) {
  return {CeilDiv(attention.q.rows(), kTileRows), attention.heads, mma::kThreads, shared_bytes};
}

}  // namespace

bool TryAttendOnTensorCores(CudaContext& context, const Attention& attention) {
  if (!Suits(attention, {})) return false;
  WithTileWidth(attention, [&]<int kDim>() {
    Launch(context, ForwardKernel<kDim>, GridOf(attention, sizeof(ForwardTiles<kDim>)),
           ArgumentsOf(attention));
  });
  return true;
}

bool TryAttendBackwardOnTensorCores(CudaContext& context, const Attention& attention,
                                    const AttentionGradients& gradients) {
  if (!Suits(attention, gradients)) return false;
  const Tensor out_dot_dout = attention.log_sums.EmptyLike();
  const Arguments arguments = ArgumentsOf(attention, gradients, out_dot_dout);
  WithTileWidth(attention, [&]<int kDim>() {
    const Grid grid = GridOf(attention, sizeof(BackwardTiles<kDim>));
    Launch(context, QueryGradientKernel<kDim>, grid, arguments);
    Launch(context, KeyGradientKernel<kDim>, grid, arguments);
  });
  return true;
}

}  // namespace reel::internal
