// A fused layer's forward pass. A block works its 64 rows into tiles once, and streams the weights
// past them, 128 outputs at a time. Bound by memory.
#include "reel/ops/lazy/input_steps.cuh"

namespace reel::internal {
namespace {

using mma::Fragment;
using mma::kSide;
using mma::Panel;
using mma::Tile;

// The outputs may come in any order, by the order in which the weights' rows are loaded. This one
// gives each thread runs of 16 bytes, which it stores straight from its registers.
template <typename T>
struct Runs {
  static constexpr int kLength = kVectorBytes / sizeof(T);
  static constexpr int kGroups = kLength / 2;
  static constexpr int kCount = Fragment::kGroups / kGroups;
  using Run = Vector<T, kLength>;

  // The output that column `col` of a Fragment holds.
  __device__ static int OutputOf(unsigned col) {
    const unsigned group = col / 8;
    return (group / kGroups * 4 + col % 8 / 2) * kLength + group % kGroups * 2 + col % 2;
  }

  __device__ static int First(int run) { return OutputOf(Fragment::Col(run * kGroups)); }
  __device__ static float At(const Fragment& sums, int half, int run, int i) {
    return sums.values[run * kGroups + i / 2][2 * half + i % 2];
  }
};

struct Shared {
  Tile weights[2][kFusedTeams];
  // A launch has only as many as it needs.
  Tile rows[kMostFusedInputs / kSide];
};

template <int kStripCols>
struct ForwardBlock {
  __device__ void operator()() const {
    auto& shared = mma::DynamicShared<Shared>();
    const int first = static_cast<int>(blockIdx.x) * kSide;
    const int begin = static_cast<int>(blockIdx.y) * span;
    const int end = std::min(begin + span, weight.rows);
    const int team = mma::Team();

    StartLoad(shared.weights[0], begin, 0);
    if (const int row = first + static_cast<int>(threadIdx.x);
        residual && threadIdx.x < kSide && row < input.rows()) {
      residual.Prefetch(row, begin, end - begin);
    }
    for (int col = 0; col < input.cols(); col += kStripCols) PrepareStrip(shared.rows, first, col);

    int stage = 0;
    for (int output = begin; output < end; output += kTeamsCols) {
      Fragment sums;
      for (int depth = 0; depth < input.cols(); depth += kSide, stage ^= 1) {
        mma::AwaitLoads<kFusedThreads>();
        if (depth + kSide < input.cols()) {
          StartLoad(shared.weights[stage ^ 1], output, depth + kSide);
        } else if (output + kTeamsCols < end) {
          StartLoad(shared.weights[stage ^ 1], output + kTeamsCols, 0);
        }
        mma::BeginProducts(sums);
        mma::StartProduct<mma::kTransposed>(sums, shared.rows[depth / kSide],
                                            shared.weights[stage][team], depth > 0);
        mma::FinishProducts(sums);
      }
      if (residual) {
        AddToResidual(sums, first, output + team * kSide);
      } else {
        Activate(sums, first, output + team * kSide);
      }
    }
  }

  __device__ void StartLoad(Tile (&tiles)[kFusedTeams], int output, int depth) const {
#pragma unroll
    for (int team = 0; team < kFusedTeams; ++team) {
      tiles[team].StartLoad<kFusedThreads>(weight.From(output + team * kSide, depth), [&](int row) {
        return residual ? Runs<float>::OutputOf(row) : Runs<BFloat16>::OutputOf(row);
      });
    }
    mma::CommitLoads();
  }

  __device__ void PrepareStrip(Tile* tiles, int first, int strip) const {
    using Layout = Strip<kStripCols>;
    const int col = strip + Layout::Col();
    const auto load = [&](int turn) { return input.Fetch(first + Layout::Row(turn), col); };
    ForEachLoaded<4>(0, Layout::kTurns, load, [&](int turn, const InputSteps::Loaded& loaded) {
      const int row = first + Layout::Row(turn);
      const Pack pack = input.Forward(loaded, row, col, Layout());
      const mma::Chunk chunk = col < input.cols() ? pack.As<BFloat16>() : mma::Chunk();
      if (col / kSide * kSide < input.cols())
        chunk.Store(tiles[col / kSide].At(Layout::Row(turn), col % kSide));
      if (blockIdx.y == 0 && multiplied.Contains(row, col))
        chunk.Store(multiplied.At(row, col), Reuse::kLikely);
    });
  }

  template <int kLength>
  __device__ Vector<float, kLength> Bias(int col) const {
    using Part = Vector<float, kLength>;
    return bias != nullptr && col < weight.rows ? Part::Load(bias + col) : Part();
  }

  __device__ void AddToResidual(const Fragment& sums, int first, int output) const {
    using Layout = Runs<float>;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first + Fragment::Row(half);
      if (row >= input.rows()) return;
      const auto load = [&](int run) {
        const int col = std::min(output + Layout::First(run), weight.rows - Layout::kLength);
        return Layout::Run::Load(added[row] + col);
      };
      Layout::Run before[Layout::kCount];
#pragma unroll
      for (int run = 0; run < Layout::kCount; ++run) before[run] = load(run);
#pragma unroll
      for (int run = 0; run < Layout::kCount; ++run) {
        const int col = output + Layout::First(run);
        const auto shift = Bias<Layout::kLength>(col);
        const auto total = Layout::Run::Generate(
            [&](int i) { return before[run][i] + (Layout::At(sums, half, run, i) + shift[i]); });
        if (col < weight.rows) total.Store(wide_out[row] + col, Reuse::kLikely);
      }
    }
  }

  __device__ void Activate(const Fragment& sums, int first, int output) const {
    using Layout = Runs<BFloat16>;
#pragma unroll
    for (int run = 0; run < Layout::kCount; ++run) {
      const int col = output + Layout::First(run);
      const auto shift = Bias<Layout::kLength>(col);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = first + Fragment::Row(half);
        Pack y = Pack::Generate([&](int i) { return Layout::At(sums, half, run, i) + shift[i]; });
        if (saved_sums.Contains(row, col))
          y.As<BFloat16>().Store(saved_sums.At(row, col), Reuse::kNone);
        if (silu) y = Pack::Generate([&](int i) { return mma::SiluAt(y[i]).value(); });
        if (out.Contains(row, col)) y.As<BFloat16>().Store(out.At(row, col), Reuse::kLikely);
      }
    }
  }

  InputSteps input;
  Panel weight;
  const float* bias;
  bool silu;
  AlignedMatrix residual;
  Matrix<const float> added;
  Matrix<float> wide_out;
  Panel out, multiplied, saved_sums;
  // The outputs of one block.
  int span;
};

}  // namespace

void ApplyFused(CudaContext& context, const FusedForward& pass) {
  const int64_t row_tiles = CeilDiv(pass.out.rows(), kSide);
  // Where rows are too few to fill the GPU, several blocks prepare the same ones.
  const int64_t sharers = CeilDiv(context.multiprocessors(), row_tiles);
  const int64_t span = RoundUp(CeilDiv(pass.out.cols(), sharers), kTeamsCols);
  const auto shared_bytes =
      static_cast<int>(offsetof(Shared, rows) + CeilDiv(pass.weight.cols(), kSide) * sizeof(Tile));
  const bool adds = pass.residual.defined();
  WithStrip(pass.input, [&]<int kStripCols>() {
    ForEachBlock<kFusedThreads, 3>(
        context, {row_tiles, CeilDiv(pass.out.cols(), span), kFusedThreads, shared_bytes},
        ForwardBlock<kStripCols>{.input = InputSteps(pass.input),
                                 .weight = Panel::Of(pass.weight),
                                 .bias = pass.bias.data<float>(),
                                 .silu = pass.silu,
                                 .residual = AlignedMatrix(pass.residual),
                                 .added = Matrix<const float>(pass.residual),
                                 .wide_out = Matrix<float>(adds ? pass.out : Tensor()),
                                 .out = Panel::Of(adds ? Tensor() : pass.out),
                                 .multiplied = Panel::Of(pass.multiplied),
                                 .saved_sums = Panel::Of(pass.sums),
                                 .span = static_cast<int>(span)});
  });
}

}  // namespace reel::internal
