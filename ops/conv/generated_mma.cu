// A convolution whose kernels are a linear layer's outputs, and never leave the chip.
//
// A block is one team. It holds 64 rows of 64 channels, of which it owns all but the width - 1 that
// it shares with a neighbour. For each tap it multiplies the layer's inputs by that tap's weights,
// and reads the rows of x that many places back. The gradients of the layer's weights are left to
// WeightGradients. Bound by latency.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/conv/conv_kernels.h"
#include "reel/ops/internal/mma/product.cuh"

namespace reel::internal {
namespace {

// `kDepth` tiles hold a row of the layer's inputs.
template <int kDepth>
struct ConvShared {
  float bias[kMostGeneratedWidth][kSide];
  Chunk zeros;
  Tile hidden[kDepth];
  // From width - 1 rows before the others.
  Tile x;
  Tile weights[kMostGeneratedWidth][kDepth];
  // The forward pass leaves this out.
  Tile dy;
};

template <int kDepth>
struct Generator {
  using Shared = ConvShared<kDepth>;

  explicit Generator(const GeneratedConvolution& conv)
      : segments(conv.x.segments()),
        x(conv.x.values()),
        hidden(conv.hidden),
        weight(conv.weight),
        bias(conv.bias.data<float>()),
        width(weight.rows / x.cols) {}

  __host__ __device__ int owned_rows() const { return kSide - (width - 1); }
  __device__ int first_row() const { return static_cast<int>(blockIdx.x) * owned_rows(); }

  // The block's own rows of a panel, from `col` on.
  __device__ Panel Owned(const Panel& panel, int col) const {
    Panel owned = panel.From(first_row(), col);
    owned.rows = std::min(owned.rows, owned_rows());
    return owned;
  }

  // How many rows of its sequence the row that a thread names has up to and including it, and from
  // it on.
  struct Reach {
    int back;
    int ahead;
  };

  // Starts loading what all channels share, and the first of those.
  __device__ Reach Begin(Shared& shared, int channel) const {
    StartLoadTiles<kTeamThreads>(shared.hidden, hidden.From(first_row()));
    StartLoad(shared, channel);
    if (threadIdx.x == 0) shared.zeros = {};
    const int row = first_row() + Tile::OperandRow();
    const RowRange sequence = segments.SequencesOf(x.rows, {row})[0];
    if (sequence.size() == 0) return {};
    return {static_cast<int>(row + 1 - sequence.begin), static_cast<int>(sequence.end - row)};
  }

  __device__ void StartLoad(Shared& shared, int channel) const {
    // What would lie before the first row of all is masked, as before any sequence.
    const int first = first_row() - (width - 1);
    const int missing = std::max(-first, 0);
    shared.x.template StartLoad<kTeamThreads>(x.From(first + missing, channel),
                                              [&](int row) { return std::max(row - missing, 0); });
    for (int tap = 0; tap < width; ++tap) {
      StartLoadTiles<kTeamThreads>(shared.weights[tap],
                                   {weight.At(channel * width + tap, 0), weight.stride * width,
                                    x.cols - channel, weight.cols});
    }
    const auto col = static_cast<int>(threadIdx.x % kSide);
    for (auto tap = static_cast<int>(threadIdx.x / kSide); tap < width; tap += kTeamThreads / kSide)
      StartCopyOf(shared.bias[tap][col], bias + (channel + col) * width + tap,
                  channel + col < x.cols);
    CommitLoads();
  }

  __device__ static void AddBias(const Shared& shared, int tap, Fragment& kernels) {
    kernels.ForEach([&](float& kernel, int, int col) { kernel += shared.bias[tap][col]; });
  }

  // The rows of x that a tap reads, with zeros before the start of a sequence.
  __device__ Operand InputsOf(const Shared& shared, int tap, const Reach& reach) const {
    return shared.x.AsOperand(tap, width - 1 - tap < reach.back, &shared.zeros);
  }

  SegmentsView segments;
  Panel x, hidden, weight;
  const float* bias;
  int width;
};

// Blocks along y take the channels.
template <int kDepth>
struct ConvForwardBlock : Generator<kDepth> {
  __device__ void operator()() const {
    auto& shared = DynamicShared<ConvShared<kDepth>>();
    const int channel = static_cast<int>(blockIdx.y) * kSide;
    const auto reach = this->Begin(shared, channel);
    AwaitLoads<kTeamThreads>();

    Fragment sums = {};
    for (int tap = 0; tap < this->width; ++tap) {
      Fragment kernels;
      BeginProducts();
      StartScores(kernels, shared.hidden, shared.weights[tap]);
      const Operand inputs = this->InputsOf(shared, tap, reach);
      FinishProducts(kernels);
      this->AddBias(shared, tap, kernels);
      // Rounded as stored kernels are, so that a pass with a cache gives the same bits.
      sums.AddProducts(inputs, Fragment::Of(kernels.Rounded()));
    }
    __syncthreads();
    shared.x.StoreVia(sums.Rounded(), this->Owned(out, channel));
  }

  Panel out;
};

// Blocks along y take a span of channels each, and leave their parts of dhidden side by side.
template <int kDepth>
struct ConvBackwardBlock : Generator<kDepth> {
  __device__ void operator()() const {
    auto& shared = DynamicShared<ConvShared<kDepth>>();
    const int begin = static_cast<int>(blockIdx.y) * span;
    const int end = std::min(begin + span, dy.cols);
    const auto load_dy = [&](int channel) {
      shared.dy.template StartLoad<kTeamThreads>(dy.From(this->first_row(), channel));
      CommitLoads();
    };
    load_dy(begin);
    const auto reach = this->Begin(shared, begin);

    Tile::Prefetch(slopes.AnyFrom(this->first_row(), 0));
    Fragment hidden_sums[kDepth] = {};
    for (int channel = begin; channel < end; channel += kSide) {
      const bool goes_on = channel + kSide < end;
      if (goes_on) Tile::Prefetch(this->x.From(this->first_row(), channel + kSide));
      AwaitLoads<kTeamThreads>();
      Fragment sums = {};
      for (int tap = 0; tap < this->width; ++tap) {
        const int lag = this->width - 1 - tap;
        Operand dtap = this->InputsOf(shared, tap, reach) * shared.dy.AsOperand();
        Operand inputs[kDepth];
#pragma unroll
        for (int i = 0; i < kDepth; ++i) inputs[i] = shared.hidden[i].AsOperand(lag);
        Fragment kernels;
        BeginProducts(hidden_sums, dtap, inputs);
        StartScores(kernels, inputs, shared.weights[tap]);
        StartWeightedSums(hidden_sums, dtap, shared.weights[tap]);
        FinishProducts(hidden_sums, kernels);
        this->AddBias(shared, tap, kernels);
        sums.AddProducts(shared.dy.AsOperand(lag, lag < reach.ahead, &shared.zeros), kernels);
      }
      __syncthreads();
      if (goes_on) this->StartLoad(shared, channel + kSide);
      shared.dy.StoreVia(sums.Rounded(), this->Owned(dx, channel));
      __syncthreads();
      if (goes_on) load_dy(channel + kSide);
    }
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      Panel part =
          this->Owned(dhidden, static_cast<int>(blockIdx.y) * this->hidden.cols + i * kSide);
      part.cols = this->hidden.cols - i * kSide;
      shared.x.StoreVia(hidden_sums[i].Rounded(), part,
                        slopes.AnyFrom(this->first_row(), i * kSide));
    }
  }

  Panel dy, dx, dhidden, slopes;
  int span;
};

void AddParts(CudaContext& context, const Tensor& side_by_side, const Tensor& total) {
  const Panel parts(side_by_side);
  const Panel sum(total);
  ForEachPack(context, Extent(total), [=] __device__(int64_t row, int64_t col) {
    const BFloat16* first = parts.At(static_cast<int>(row), static_cast<int>(col));
    Pack pack = {};
    ForEachLoaded<4>(
        0, parts.cols / sum.cols, [&](int part) { return Chunk::Load(first + part * sum.cols); },
        [&](int, const Chunk& part) { pack += Pack::Of(part); });
    pack.As<BFloat16>().Store(sum.At(static_cast<int>(row), static_cast<int>(col)), Reuse::kLikely);
  });
}

// Calls `body(generator)`.
template <typename Body>
void WithGenerator(const GeneratedConvolution& conv, const Body& body) {
  static_assert(kMostGeneratorInputs == 2 * kSide);
  conv.hidden.cols() <= kSide ? body(Generator<1>(conv)) : body(Generator<2>(conv));
}

}  // namespace

void Convolve(CudaContext& context, const GeneratedConvolution& conv, const Tensor& out) {
  WithGenerator(conv, [&]<int kDepth>(const Generator<kDepth>& generator) {
    ForEachBlock<kTeamThreads, 4 / kDepth>(
        context,
        {CeilDiv(out.rows(), generator.owned_rows()), CeilDiv(out.cols(), kSide), kTeamThreads,
         offsetof(ConvShared<kDepth>, dy)},
        ConvForwardBlock<kDepth>{generator, Panel(out)});
  });
}

void ConvolveBackward(CudaContext& context, const GeneratedConvolution& conv, const Tensor& dy,
                      const Tensor& dx, const Gradient::Sloped& sloped) {
  const Tensor& dhidden = sloped.tensor;
  WithGenerator(conv, [&]<int kDepth>(const Generator<kDepth>& generator) {
    // Few rows leave the GPU room for a block for each group of channels.
    const int64_t tiles = CeilDiv(dy.rows(), generator.owned_rows());
    const int64_t groups = CeilDiv(dy.cols(), kSide);
    const bool splits = groups > 2 && tiles <= context.multiprocessors();
    const Tensor parts =
        splits ? dhidden.EmptyLike({dhidden.rows(), groups * dhidden.cols()}, dhidden.dtype())
               : dhidden;
    ForEachBlock<kTeamThreads, 4 - kDepth>(
        context, {tiles, splits ? groups : 1, kTeamThreads, sizeof(ConvShared<kDepth>)},
        ConvBackwardBlock<kDepth>{generator, Panel(dy), Panel(dx), Panel(parts),
                                  Panel(sloped.slopes), splits ? kSide : generator.x.cols});
    if (splits) AddParts(context, parts, dhidden);
  });
}

}  // namespace reel::internal
